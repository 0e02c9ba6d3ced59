"""Coefficient streams: how channels are dealt to cores, and how each core's bytes are laid out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from openane.isa.task import CORES, Nonlinear, Task
from openane.isa.views import round_up

TABLE_HALFWORDS = 64
GROUP_ALIGNMENT = 64
SPARSE_HEADER_BYTES = 3


@dataclass(frozen=True)
class Pass:
    """`channels` output channels from `first` on, of which each core takes `lanes` in a row.

    A core with no channel stores nothing. One with fewer than `lanes` still stores `lanes` values
    for each step, and the spare ones are ignored; Apple's layout for that case is unknown.
    """

    first: int
    channels: int
    lanes: int

    @property
    def cores(self) -> int:
        return -(-self.channels // self.lanes)


def passes(task: Task) -> Iterator[Pass]:
    """The passes over one group's output channels."""
    cores, first = 1 << task.active_ne, 0
    while left := task.cout - first:
        lanes = min(1 << task.ocg, -(-left // cores))
        channels = min(left, lanes * cores)
        yield Pass(first, channels, lanes)
        first += channels


def has_pass_data(task: Task) -> bool:
    """Whether passes read the stream. Without weights or scales, nothing after the table is."""
    return task.convolves or (task.is_neural and bool(task.scale_mode))


def stream_cores(task: Task) -> int:
    """How many cores, from core 0 on, need a stream."""
    needed = has_pass_data(task) or (task.is_neural and task.nonlinear == Nonlinear.TABLE)
    return max(each.cores for each in passes(task)) if needed else 0


def stored_steps(task: Task) -> int:
    """Weights stored for one output channel, with the kernel padded to a multiple of the stride."""
    taps = round_up(task.kh, task.sy) * round_up(task.kw, task.sx)
    return task.summed_channels * taps if task.convolves else 0


def pack_streams(
    task: Task,
    *,
    weights: np.ndarray | None = None,
    biases: np.ndarray | None = None,
    scales: np.ndarray | None = None,
    table: np.ndarray | None = None,
) -> list[bytes]:
    """One stream for each core that needs one, holding the parts that the task's modes ask for.

    Arrays are float16, or uint16 bits. `weights` is (groups * cout, summed channels, kh, kw);
    `biases` and `scales` have groups * cout values; `table` has up to 64.
    """
    streams = [bytearray() for _ in range(stream_cores(task))]
    if task.nonlinear == Nonlinear.TABLE:
        record = _bits(table, "table").tobytes().ljust(2 * TABLE_HALFWORDS, b"\0")
        streams = [bytearray(record) for _ in streams]
    if not has_pass_data(task):
        return [bytes(stream) for stream in streams]

    parts = []
    if task.scale_mode:
        parts.append((_bits(scales, "scales").reshape(task.groups, task.cout, 1), False))
    if task.bias_mode:
        parts.append((_bits(biases, "biases").reshape(task.groups, task.cout, 1), False))
    if task.convolves:
        parts.append((_in_stream_order(task, _bits(weights, "weights")), bool(task.sparse)))
    for group in range(task.groups):
        for each in passes(task):
            for values, sparse in parts:
                dealt = np.zeros((each.cores * each.lanes, values.shape[2]), "<u2")
                dealt[: each.channels] = values[group, each.first : each.first + each.channels]
                for core, block in enumerate(dealt.reshape(each.cores, each.lanes, -1)):
                    streams[core] += _sparse(block.T.ravel()) if sparse else block.T.tobytes()
        for stream in streams:
            stream += bytes(-len(stream) % GROUP_ALIGNMENT)
    return [bytes(stream) for stream in streams]


def place_streams(task: Task, streams: list[bytes], constants: bytearray) -> Task:
    """Append the streams to the constants, equal ones once, and point the task at them."""
    offsets: dict[bytes, int] = {}
    for stream in streams:
        if stream not in offsets:
            constants += bytes(-len(constants) % GROUP_ALIGNMENT)
            offsets[stream] = len(constants)
            constants += stream
    unused = (0,) * (CORES - len(streams))
    return replace(
        task,
        kernel_enable=(1,) * len(streams) + unused,
        kernel_offset=tuple(offsets[stream] for stream in streams) + unused,
        kernel_size=tuple(len(stream) for stream in streams) + unused,
    )


def _bits(values: np.ndarray | None, name: str) -> np.ndarray:
    if values is None or values.dtype not in (np.float16, np.uint16):
        raise TypeError(f"this task needs {name} as a float16 or uint16 array")
    return values.view(np.uint16)


def _in_stream_order(task: Task, weights: np.ndarray) -> np.ndarray:
    """Order each channel's weights by input channel, row phase, column phase, row and column."""
    kernels = weights.reshape(-1, task.kh, task.kw)
    kernels = np.pad(kernels, [(0, 0), (0, -task.kh % task.sy), (0, -task.kw % task.sx)])
    phases = kernels.reshape(len(kernels), -1, task.sy, kernels.shape[2] // task.sx, task.sx)
    return phases.transpose(0, 2, 4, 1, 3).reshape(task.groups, task.cout, stored_steps(task))


def _sparse(values: np.ndarray) -> bytes:
    """A byte count, then for every eight values a mask byte and those that are not zero."""
    octets = np.pad(values, (0, -len(values) % 8)).astype("<u2").reshape(-1, 8)
    kept = octets & 0x7FFF != 0
    masks = np.packbits(kept, axis=1, bitorder="little")
    candidates = np.hstack([masks, octets.view(np.uint8)])
    present = np.hstack([np.ones_like(masks, bool), kept.repeat(2, axis=1)])
    body = candidates[present].tobytes()
    return len(body).to_bytes(SPARSE_HEADER_BYTES, "little") + body
