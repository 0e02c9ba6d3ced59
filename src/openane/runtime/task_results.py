"""Running a program one task at a time, to see what each task wrote."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from openane.golden import int8
from openane.golden.tensors import gather
from openane.isa.chains import steps_of
from openane.isa.descriptor import encode, with_derived_fields
from openane.isa.layers import copy_task
from openane.isa.program import Buffer, Program
from openane.isa.registers import BARS
from openane.isa.task import Element, Place, Task
from openane.isa.views import (
    Shape,
    element_shape,
    is_int8,
    is_transposed,
    padded_view,
    stored_shape,
    view_of,
)
from openane.runtime.driver import Completion, Request
from openane.runtime.loader import LoadedProgram

if TYPE_CHECKING:
    from openane.runtime.engine import Engine

_DESCRIPTOR_ROOM = 1024


@dataclass(frozen=True)
class TaskResult:
    """`values` are [group][channel][row][column] as the last of `tasks` computed them."""

    tasks: range
    values: np.ndarray
    saturated: int
    infinite: int


def task_results(
    engine: "Engine", program: Program, inputs: Mapping[str, np.ndarray]
) -> Iterator[TaskResult]:
    """Each task is a run of its own, and so is a chained pair. L2 lasts from one to the next.

    A chained result is never stored, so it shows only in that of the task which reads it.
    """
    shapes = [_planes(t) for t in program.tasks if t.result_place == Place.L2]
    room = max((prod(shape[:3]) * padded_view(0, shape).row for shape in shapes), default=0)
    loaded = engine.load(
        replace(program, buffers=(*program.buffers, Buffer(_DESCRIPTOR_ROOM + room)))
    )
    for tensor in program.inputs:
        loaded.write(tensor, inputs[tensor.name])
    whole = loaded.request
    for numbers in steps_of(program.tasks):
        pointer, words, _ = program.descriptors[numbers.start]
        address, last = loaded.address(pointer), program.tasks[numbers[-1]]
        loaded.request = replace(whole, address=address, first_words=words, task_count=len(numbers))
        execute = partial(engine.execute, loaded, label="and checking ", first_task=numbers.start)
        counters = execute().counters[0]
        values = _elements(last, _stored(execute, loaded, last))
        yield TaskResult(numbers, values, counters.saturated, counters.infinite)


def _planes(task: Task) -> Shape:
    """The shape of the stored result, with interleaved channels side by side in its rows."""
    groups, channels, rows, columns = stored_shape(task, "result")
    lanes = view_of(task, "result").interleave
    return groups, -(-channels // lanes), rows, columns * lanes


def _stored(execute: Callable[[], Completion], loaded: LoadedProgram, task: Task) -> np.ndarray:
    view, shape = view_of(task, "result"), stored_shape(task, "result")
    if view.bar is None:  # the host cannot read L2, so one more task copies it to the spare buffer
        spare = loaded.bases[-1]
        copy = padded_view(0, _planes(task), _DESCRIPTOR_ROOM, width=view.width)
        elements = element_shape(task, "result") if is_int8(task, "result") else _planes(task)
        copying = copy_task(replace(view, interleave=1), copy, elements, task.result_type)
        descriptor = encode(with_derived_fields(replace(copying, eon=1)))
        loaded.device.write_memory(spare, descriptor)
        loaded.request = Request(spare, len(descriptor) // 4, 1, (spare,) * BARS)
        execute()
        view = replace(copy, interleave=view.interleave)
    assert view.bar is not None
    start = loaded.request.bars[view.bar] + view.offset
    raw = loaded.device.read_memory(start, view.end(shape) - view.offset)
    return gather(np.frombuffer(raw, np.uint8), replace(view, offset=0), shape)


def _elements(task: Task, stored: np.ndarray) -> np.ndarray:
    if is_int8(task, "result"):
        return int8.split(stored)[:, : task.cout].view(np.int8)
    values = stored.swapaxes(1, 3) if is_transposed(task, "result") else stored
    return values if task.result_type == Element.BYTE else values.view(np.float16)
