"""Random coefficient streams for a task's cores."""

from math import prod

import numpy as np

from openane.isa.coefficients import (
    GROUP_ALIGNMENT,
    WORD_VALUES,
    block_count,
    has_blocks,
    pack_streams,
    palette_bytes,
    passes,
    weight_bytes,
)
from openane.isa.task import (
    Element,
    Nonlinear,
    Task,
)
from testbenches.stimulus import random_values
from testbenches.stimulus.choices import Choices


def random_streams(choices: Choices, task: Task) -> list[bytes]:
    parts = _coefficients(choices, task)
    has_table = task.nonlinear == Nonlinear.TABLE
    record = random_values.table(choices, "table") if has_table else None
    streams = pack_streams(task, **parts, table=record)
    if not streams:
        return []
    if has_table and choices.chance("a table for each core", 0.3):
        other = random_values.table(choices, "other table").tobytes()
        streams[1::2] = [other + stream[len(other) :] for stream in streams[1::2]]
    if task.palette and choices.chance("a palette for each core", 0.3):
        other = random_values.values(choices, "other palette", 1 << task.palette_bits).tobytes()
        start = 0 if record is None else record.nbytes
        streams[1::2] = [s[:start] + other + s[start + len(other) :] for s in streams[1::2]]
    if task.convolves and not task.sparse and choices.chance("no last padding", 0.3):
        streams = [_unpadded(task, core, stream) for core, stream in enumerate(streams)]
    return streams


def _coefficients(choices: Choices, task: Task) -> dict[str, np.ndarray]:
    channels = task.groups * task.cout * task.phases
    weights = channels * task.summed_channels * prod(task.window)
    counts = {"weights": weights, "biases": channels, "scales": channels}
    if task.palette:
        counts["palette"] = 1 << task.palette_bits
    if has_blocks(task):
        counts["block_scales"] = channels * block_count(task) * (WORD_VALUES >> task.ocg)
    parts = {name: random_values.values(choices, name, n) for name, n in counts.items()}
    if task.palette:
        parts["weights"] = choices.rng("indices").integers(
            counts["palette"], size=weights, dtype="u1"
        )
    elif task.kernel_type == Element.INT8:
        parts["weights"] = random_values.byte_pairs(choices, "bytes", weights).view("i1")[:weights]
    return parts


def _unpadded(task: Task, core: int, stream: bytes) -> bytes:
    lanes = [each.lanes_of(core) for each in passes(task) if core < each.cores]
    used = sum(
        weight_bytes(task, n) + 2 * n * task.phases * (task.bias_mode + task.scale_mode)
        for n in lanes
    )
    used += palette_bytes(task) * (task.groups == 1)
    return stream[: len(stream) - -used % GROUP_ALIGNMENT]
