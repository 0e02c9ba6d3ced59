"""Checks made before a program starts, so that no result depends on the configuration."""

from collections.abc import Iterator
from dataclasses import replace

from openane.formats.containers import check_container
from openane.golden.streams import has_weights_in_padding
from openane.isa.coefficients import stream_cores
from openane.isa.config import FULL_L2_BYTES, Config
from openane.isa.errors import InputError
from openane.isa.program import Pointer, Program
from openane.isa.rules import obstacle
from openane.isa.task import Place, Task
from openane.isa.views import Operand, View, l2_view_of, stored_operands, stored_shape, view_of
from openane.runtime.regions import Region, is_in_place, overlap, overlaps_itself

_NAMES = {"source1": "source 1", "source2": "source 2", "result": "the result"}
_KEPT = "the kept copy of source 1"


def check_program(program: Program, config: Config) -> None:
    """Raise an `InputError` that names the first task that `config` could not run as written."""
    check_container(program)
    for number, task in enumerate(program.tasks):
        if reason := obstacle(task, config):
            raise InputError(f"task {number} {reason}")
    if (needed := l2_bytes(program)) > config.l2_bytes:
        raise InputError(
            f"the program needs {needed:,} bytes of L2, "
            f"but configuration '{config.name}' has {config.l2_bytes:,}"
        )
    descriptors: dict[int | None, list[Region]] = {}
    for number, (at, words, _) in enumerate(program.descriptors):
        region = Region.of_bytes(f"task {number}'s descriptor", at.buffer, at.offset, 4 * words)
        descriptors.setdefault(at.buffer, []).append(region)
    read_alongside: list[Region] = []
    for number, task in enumerate(program.tasks):
        try:
            read = _check_task(program, task, descriptors, read_alongside)
        except InputError as error:
            raise InputError(f"task {number}: {error}") from None
        named = [replace(x, name=f"{x.name} of task {number}") for x in read]
        read_alongside = named if task.feeds_chain else []
    if _declares_no_extensions(program):
        _check_apples(program)


def l2_bytes(program: Program) -> int:
    """How much L2 the program addresses."""
    ends = [
        min(view.end(stored_shape(task, operand)), FULL_L2_BYTES)
        for task in program.tasks
        for _, operand, view in _views(task)
        if view.bar is None
    ]
    ends += [
        task.kernel_offset[core] + task.kernel_size[core]
        for task in program.tasks
        if task.kernel_place
        for core in range(stream_cores(task))
    ]
    return max(ends, default=0)


def _declares_no_extensions(program: Program) -> bool:
    """As Apple's files do. A program that is built in Python has None instead."""
    return program.extensions == frozenset()


def _views(task: Task) -> Iterator[tuple[str, Operand, View]]:
    for operand in stored_operands(task):
        yield _NAMES[operand], operand, view_of(task, operand)
    if task.source1_place == Place.KEEP:
        yield _KEPT, "source1", l2_view_of(task, "source1")


def _check_task(
    program: Program,
    task: Task,
    descriptors: dict[int | None, list[Region]],
    read_alongside: list[Region],
) -> list[Region]:
    """Returns what it reads. `read_alongside` is that of the task that it is chained to."""
    tensors = {}
    for name, operand, view in _views(task):
        buffer, base = _resolve(program, name, view.bar)
        view = replace(view, offset=base + view.offset)
        tensors[name] = Region(name, buffer, view, stored_shape(task, operand), task, operand)
        if _declares_no_extensions(program):
            _check_type(program, tensors[name])
    streams = list(_streams(program, task))
    for region in (*tensors.values(), *streams):
        if region.buffer is not None and region.end > (size := program.buffers[region.buffer].size):
            raise InputError(f"{region.name} ends {region.end - size:,} bytes past its buffer")

    result, kept = tensors.pop(_NAMES["result"], None), tensors.get(_KEPT)
    for written in filter(None, [result, kept]):
        if overlaps_itself(written):
            raise InputError(f"{written.name} overlaps itself")
    for region in (*streams, *read_alongside):
        if kept and overlap(kept, region):
            raise InputError(f"{kept.name} overlaps {region.name}")
    read = [*tensors.values(), *streams]
    if result is None:  # it is chained
        return read
    for region in (*read, *read_alongside, *descriptors.get(result.buffer, ())):
        if not is_in_place(result, region) and overlap(result, region):
            how = " other than element for element" if region.operand else ""
            raise InputError(f"the result overlaps {region.name}{how}")
    return read


def _check_type(program: Program, region: Region) -> None:
    """The host would lay out, or read, elements of another size."""
    for tensor in (*program.inputs, *program.outputs):
        if tensor.bar == region.view.bar and tensor.width != region.view.width:
            raise InputError(
                f"{region.operand}_type is {getattr(region.task, f'{region.operand}_type')}, "
                f"but the container says that {tensor.name!r} is {tensor.dtype}"
            )


def _resolve(program: Program, name: str, bar: int | None) -> tuple[int | None, int]:
    if bar is None:
        return None, 0
    if bar not in program.bars:
        raise InputError(f"{name} uses BAR {bar}, which has no buffer")
    if program.bars[bar].offset % 2:
        raise InputError(f"{name} uses BAR {bar}, whose address is odd")
    return program.bars[bar].buffer, program.bars[bar].offset


def _streams(program: Program, task: Task) -> Iterator[Region]:
    for core in range(stream_cores(task)):
        name = f"core {core}'s coefficient stream"
        if not task.kernel_enable[core] or not task.kernel_size[core]:
            raise InputError(f"{name} is needed, but it is disabled or empty")
        buffer, base = _resolve(program, name, None if task.kernel_place else task.kernel_bar)
        yield Region.of_bytes(name, buffer, base + task.kernel_offset[core], task.kernel_size[core])


def _check_apples(program: Program) -> None:
    """What would run without complaint, and give a wrong answer, in a file from elsewhere."""
    written = {program.bars[task.result_bar].buffer for task in program.tasks if task.result_dma}
    for tensor in program.outputs:
        if program.bars[tensor.bar].buffer not in written:
            raise InputError(
                f"no task writes the output {tensor.name!r}. An .anec file that was converted "
                "from a program of macOS 14 or later labels the wrong buffers; run the .hwx"
            )
    for number, task in enumerate(program.tasks):
        if task.convolves and has_weights_in_padding(task, _stored_streams(program, task)):
            raise InputError(
                f"task {number}: a tap that pads the kernel to its stride has a weight, "
                "which is decoded only with upsampling"
            )


def _stored_streams(program: Program, task: Task) -> Iterator[bytes]:
    for stream in _streams(program, task):
        assert stream.buffer is not None
        yield program.read(Pointer(stream.buffer, stream.view.offset), stream.shape[3])
