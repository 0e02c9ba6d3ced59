"""Making one step of two, where the engine can and the cycle model says that it pays.

No merge changes a bit of any result: a tensor that is no longer stored is still rounded to fp16.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from openane.compiler.backend.costs import cycles_of
from openane.compiler.backend.layout import Layout, Storage
from openane.compiler.backend.loops import carried
from openane.compiler.backend.steps import COPY, Elementwise, Step, Windowed
from openane.isa.config import Config
from openane.isa.task import FP16_ONE, Element, Nonlinear, OpMode, PlanarOp, Task, TaskType
from openane.timing.traffic import memory_bandwidth

_PRODUCT = Task(task_type=TaskType.BINARY, op=PlanarOp.MULTIPLY)
_INFINITY = 0x7C00
Merge = Callable[[Step, Step, Layout], Step | None]
"""One step for a writer and the only reader of a tensor, which that reads as this layout."""


def merge_steps(steps: Sequence[Step], config: Config) -> list[Step]:
    if config.gates:
        steps = _merge_all(steps, _gate, config, at_reader=True)
    steps = _merge_all(steps, _into_writer, config, at_reader=False)
    if config.chains:
        steps = _merge_all(steps, _chain_to_planar, config, at_reader=True)
        steps = _merge_all(steps, _chain_to_cores, config, at_reader=True)
    return list(steps)


def private_tensors(steps: Sequence[Step]) -> dict[Storage, int]:
    """The intermediates that one step writes and one reads, each with the writer's number."""
    writers, readers = defaultdict(list), defaultdict(set)
    for number, step in enumerate(steps):
        writers[step.written.storage].append(number)
        for layout in step.read:
            readers[layout.storage].add(number)
    return {
        storage: numbers[0]
        for storage, numbers in writers.items()
        if storage.is_intermediate and len(numbers) == len(readers[storage]) == 1
    }


def _merge_all(
    steps: Sequence[Step], merge: Merge, config: Config, *, at_reader: bool
) -> list[Step]:
    """A merged step runs when the reader did, or else when the writer did."""
    merged: list[Step | None] = list(steps)
    writers = private_tensors(steps)
    for number, reader in enumerate(steps):
        # The tensor that was written last is tried first: that moves the least work.
        layouts = [x for x in reader.sources if x.storage in writers]
        for layout in sorted(layouts, key=lambda x: -writers[x.storage]):
            writer = merged[earlier := writers[layout.storage]]
            if writer is None or writer.partner or reader.partner:
                continue
            if (step := merge(writer, reader, layout)) is None:
                continue
            if cycles_of(step, config) < _cycles_apart(writer, reader, config):
                merged[earlier], merged[number] = (None, step) if at_reader else (step, None)
                if reader.written.storage in writers and not at_reader:
                    writers[reader.written.storage] = earlier
                break
    return [step for step in merged if step is not None]


def _cycles_apart(writer: Step, reader: Step, config: Config) -> float:
    """If the reader's sources fit L2 only one at a time, one goes to memory and comes back."""
    sizes = [2 * x.size for x in {x.storage for x in reader.sources} if x.is_intermediate]
    is_crowded = max(sizes) <= config.l2_bytes < sum(sizes)
    spill = 2 * min(sizes) / memory_bandwidth(config) if is_crowded else 0
    return cycles_of(writer, config) + cycles_of(reader, config) + spill


def _gate(writer: Step, reader: Step, gate: Layout) -> Step | None:
    """x times table(x) is a gated bypass. The engine's own x is never a NaN, which would differ."""
    table, x = writer.task, writer.sources[0]
    if not (_is_bypass(writer) and table.nonlinear == Nonlinear.TABLE and not table.gated):
        return None
    if reader.task != _PRODUCT or table.post_scale >= _INFINITY or not x.storage.is_intermediate:
        return None
    other = reader.sources[reader.sources[0] == gate]
    if not isinstance(reader, Elementwise) or other != carried(gate, writer.result, x):
        return None
    task = replace(table, gated=1, pre_scale=table.post_scale, post_scale=FP16_ONE)
    return replace(writer, layer=reader.layer, task=task, sources=(other,), result=reader.result)


def _into_writer(writer: Step, reader: Step, source: Layout) -> Step | None:
    """A copy, or the gate of a convolution's plain result, is left to the step before it."""
    is_plain = writer.task.result_type == Element.FP16 and not writer.task.looks_up
    if not isinstance(reader, Elementwise) or not is_plain:
        return None
    if reader.task.gated and isinstance(writer, Windowed) and writer.conv and not writer.curve:
        gate = {name: getattr(reader.task, name) for name in ("gated", "pre_scale", "nonlinear")}
        writer = replace(writer, task=replace(writer.task, **gate), curve=reader.curve)
    elif reader.task != COPY:
        return None
    result = carried(writer.result, source, reader.result)
    if result is None or (isinstance(writer, Windowed) and not _is_writable(result)):
        return None
    return replace(writer, result=result)


def _chain_to_planar(writer: Step, reader: Step, source: Layout) -> Step | None:
    """The cores' results go straight into an element-wise step."""
    task = writer.task
    if not (isinstance(writer, Windowed) and task.is_neural and _may_chain(writer)):
        return None
    if not _is_plain_planar(reader) or task.result_type != Element.FP16:
        return None
    if sum(x.storage is source.storage for x in reader.sources) > 1:
        return None
    chained = Layout.chained(writer.result.shape)
    layouts = [
        chained if x is source else carried(writer.result, source, x)
        for x in (*reader.sources, reader.result)
    ]
    partner = _as_partner(reader, layouts)
    return partner and replace(writer, result=chained, partner=partner)


def _chain_to_cores(writer: Step, reader: Step, source: Layout) -> Step | None:
    """An element-wise step computes the rows of a bypass or a 1x1 convolution on demand."""
    task = reader.task
    if not _is_plain_planar(writer) or not task.is_neural or not _may_chain(reader):
        return None
    assert isinstance(writer, Elementwise)
    if isinstance(reader, Elementwise):
        result = carried(writer.result, source, reader.result)
        if result is None:
            return None
        chained = Layout.chained(writer.result.shape)
        partner = replace(writer, result=chained)
        return replace(reader, sources=(chained,), result=result, partner=partner)
    is_pointwise = (task.kh, task.kw, task.sy, task.sx, task.py, task.px) == (1, 1, 1, 1, 0, 0)
    if not is_pointwise or source.shape[3:] != reader.result.shape[3:]:
        return None
    chained = Layout.chained(source.shape)
    feeder = _as_partner(
        writer, [*(carried(source, writer.result, x) for x in writer.sources), chained]
    )
    return feeder and replace(reader, sources=(chained,), partner=feeder)


def _as_partner(step: Step, layouts: list[Layout | None]) -> Elementwise | None:
    """The step with these layouts, in the shape of a windowed step's, if a task can have them."""
    found = [each for each in layouts if each]
    if len(found) < len(layouts) or not all(map(_is_writable, found)):
        return None
    *sources, result = found
    if any(x.stride(4) > 1 for x in sources):
        return None
    return Elementwise(step.layer, step.task, tuple(sources), result)


def _is_bypass(step: Step) -> bool:
    return (
        isinstance(step, Elementwise) and step.task.is_neural and step.task.op_mode == OpMode.BYPASS
    )


def _is_plain_planar(step: Step) -> bool:
    kinds = (TaskType.UNARY, TaskType.BINARY)
    return isinstance(step, Elementwise) and step.task.task_type in kinds


def _may_chain(step: Step) -> bool:
    return len(step.sources) == 1 and step.task.phases == 1 and not step.task.replicates


def _is_writable(planes: Layout) -> bool:
    """Whether a task's strides can describe [item][group][channel][row][column]."""
    return planes.is_simple(1) and (planes.stride(4) <= 1 or planes.stride(2) <= 1)
