"""Encodings of our own. A program that uses one would not run on Apple's silicon."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from openane.isa.task import OpMode, Place, Post, Task
from openane.isa.views import (
    L2_ALIGNMENT,
    MEMORY_ALIGNMENT,
    l2_view_of,
    operands,
    stored_shape,
    view_of,
)


@dataclass(frozen=True)
class Extension:
    name: str
    meaning: str
    used_by: Callable[[Task], bool]


def _is_unaligned(task: Task) -> bool:
    views = [(view_of(task, each), stored_shape(task, each)) for each in operands(task)]
    if task.source1_place == Place.KEEP:
        views.append((l2_view_of(task, "source1"), stored_shape(task, "source1")))
    for view, shape in views:
        strides = zip((view.group, view.channel, view.row), shape, strict=False)
        steps = [view.offset, *(stride for stride, size in strides if size > 1)]
        if any(step % (L2_ALIGNMENT if view.bar is None else MEMORY_ALIGNMENT) for step in steps):
            return True
    streams = zip(task.kernel_enable, task.kernel_offset, strict=True)
    return any(enabled and offset % MEMORY_ALIGNMENT for enabled, offset in streams)


def _is_windowed_bypass(task: Task) -> bool:
    plain = (task.sx, task.sy, task.px, task.py) == (1, 1, 0, 0)
    inside = task.wout <= task.win and task.hout <= task.hin
    return task.is_neural and task.op_mode == OpMode.BYPASS and not (plain and inside)


EXTENSIONS = (
    Extension(
        "max pooling",
        "`op_mode` 5 is a bypass that takes the largest value in a `kh` by `kw` window. "
        "Padding reads as the lowest value, 0xffff.",
        lambda task: task.is_neural and task.op_mode == OpMode.MAX_POOL,
    ),
    Extension(
        "strided or padded bypass",
        "A bypass obeys `sx`, `sy`, `px` and `py` as a 1x1 convolution does. Padding reads as 0.",
        _is_windowed_bypass,
    ),
    Extension(
        "planar ReLU",
        "`post` 3 applies ReLU to the planar engine's result.",
        lambda task: not task.is_neural and task.post == Post.RELU,
    ),
    Extension(
        "unaligned tensors",
        "Offsets and strides may be any even number of bytes. In Apple's programs they are "
        "multiples of 64 in memory and of 16 in L2.",
        _is_unaligned,
    ),
)


def extensions_used(tasks: Iterable[Task]) -> list[str]:
    tasks = list(tasks)
    return [each.name for each in EXTENSIONS if any(each.used_by(task) for task in tasks)]
