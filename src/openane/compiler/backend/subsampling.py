"""Taking every second column before a strided 1x1 convolution, where that is faster."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from openane.compiler.backend.costs import cycles_of, total_cycles
from openane.compiler.backend.layout import Layout
from openane.compiler.backend.steps import Step, Windowed
from openane.isa.config import Config
from openane.isa.task import Reduce, Task, TaskType


def subsample_first(steps: Sequence[Step], config: Config) -> Iterator[Step]:
    """The convolution then reads rows that adjoin, which fill its tiles better."""
    for step in steps:
        pair = _split(step)
        is_faster = pair and total_cycles(pair, config) < cycles_of(step, config)
        yield from pair if is_faster else [step]


def _split(step: Step) -> list[Step]:
    task, source = step.task, step.sources[0]
    window = (task.kh, task.kw, task.sx, task.py, task.px, task.phases)
    # A copy would turn a NaN into an infinity, but the engine itself never writes one.
    if not task.convolves or window != (1, 1, 2, 0, 0, 1) or not source.storage.is_intermediate:
        return []
    picked = Layout.dense((*source.shape[:3], *step.result.shape[3:]))
    pooling = Task(
        task_type=TaskType.POOL,
        reduce=Reduce.MAXIMUM,
        sy=task.sy,
        sx=task.sx,
        cin=task.cin,
        cout=task.cin,
        source1_type=task.source1_type,
        source1_zero=task.source1_zero,
        result_type=task.source1_type,
        result_zero=task.source1_zero,
    )
    is_inside = (picked.shape[4] - 1) * task.sx < source.shape[4]
    is_inside &= (picked.shape[3] - 1) * task.sy < source.shape[3]
    dense = replace(step, task=replace(task, sx=1, sy=1), sources=(picked,))
    return [Windowed(step.layer, pooling, (source,), picked), dense] if is_inside else []
