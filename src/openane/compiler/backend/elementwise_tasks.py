"""Tasks for an element-wise step: which of its loops become groups, channels, rows and columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from openane.compiler.backend.allocation import Address, Allocation, likely_address
from openane.compiler.backend.layout import CHAIN
from openane.compiler.backend.loops import Loop, nest, split
from openane.compiler.backend.steps import Elementwise, Step
from openane.compiler.limits import LONGEST_AXIS, largest_extents
from openane.isa.coefficients import pack_streams
from openane.isa.config import Config
from openane.isa.rules import exceeded_limit
from openane.isa.task import Place, Task, TaskType
from openane.isa.views import MEMORY_ALIGNMENT, Operand, View, operands, view_fields
from openane.timing.cycles import step_cycles

_INTERLEAVES = (2, 4, 8)
Start = tuple[int | None, int] | None
"""An operand's BAR and byte offset, or None if it is chained."""


class Form(NamedTuple):
    """A task, where each of its operands starts, and the bytes from an offset to its gain."""

    task: Task
    starts: tuple[Start, ...]
    gain_row: int = 0
    is_in_place: bool = False
    """Its result replaces a source, and so must be walked as that is: not interleaved."""

    @classmethod
    def of(cls, step: Step, address: Address, is_in_place: bool = False) -> "Form":
        layouts = [*step.sources[:2], step.result]
        starts = tuple(None if x.storage is CHAIN else address(x) for x in layouts)
        gain_row = 2 * (step.sources[-1].offset - layouts[-2].offset)
        return cls(step.task, starts, gain_row, is_in_place)

    def alike(self) -> "Form":
        """Without what cannot change its cycles, so that similar steps share one search."""
        starts = tuple(x and (x[0] and 1, x[1] % MEMORY_ALIGNMENT) for x in self.starts)
        constants = ("bias", "scale", "pre_scale", "final_bias", "final_scale", "post_scale")
        task = replace(self.task, **{name: getattr(_PLAIN, name) for name in constants})
        return self._replace(task=task, starts=starts)


class _Arrangement(NamedTuple):
    """The loops for groups, channels, rows and columns, and those that take a task a step."""

    slots: tuple[Loop, ...]
    outer: tuple[Loop, ...]
    active_ne: int = 0


_PLAIN = Task()


def elementwise_tasks(step: Elementwise, allocation: Allocation, config: Config) -> Iterator[Task]:
    forms = [Form.of(part, allocation.address, allocation.is_in_place(step)) for part in step.parts]
    loops = _loops(step)
    assert loops is not None
    _, arrangement = _best(tuple(form.alike() for form in forms), tuple(loops), config)
    if step.task.is_neural:
        channels = min(arrangement.slots[1].size, largest_extents(config).channels)
        task = replace(step.task, active_ne=arrangement.active_ne, cout=channels)
        task = allocation.with_streams(task, pack_streams(task, table=step.table))
        forms[-1] = forms[-1]._replace(task=task)
    for tasks in _pieces(forms, arrangement, config):
        yield from tasks


def elementwise_cycles(step: Elementwise, config: Config) -> float:
    """The estimate if its tensors are where they are likely to be. Infinite if it has no tasks."""
    if (loops := _loops(step)) is None:
        return math.inf
    forms = (Form.of(part, likely_address(config)).alike() for part in step.parts)
    return _best(tuple(forms), tuple(loops), config)[0]


def _loops(step: Elementwise) -> list[Loop] | None:
    return nest([x for part in step.parts for x in (*part.sources[:2], part.result)])


@lru_cache(maxsize=4096)
def _best(
    forms: tuple[Form, ...], loops: tuple[Loop, ...], config: Config
) -> tuple[float, _Arrangement]:
    def cost(each: _Arrangement) -> tuple[bool, float]:
        """Whether the engine would refuse it, and its cycles."""
        sizes = zip(each.slots, _limits(forms, config), strict=True)
        count = math.prod(max(1, loop.size / limit) for loop, limit in sizes)
        count *= math.prod(loop.size for loop in each.outer)
        tasks = next(_pieces(forms, each, config))
        is_refused = any(exceeded_limit(task, config) is not None for task in tasks)
        return is_refused, count * step_cycles(tasks, config)

    nests = [loops]
    if config.compact:
        *_, rows, columns = largest_extents(config)
        nests.append(tuple(part for loop in loops for part in split(loop, rows, columns)))
    arrangements = (x for each in dict.fromkeys(nests) for x in _arrangements(forms, each, config))
    costs = ((cost(each), each) for each in arrangements if _is_legal(forms, each))
    none = (True, math.inf), _Arrangement((), ())
    (_, cycles), best = min(costs, key=lambda pair: pair[0], default=none)
    return cycles, best


def _limits(forms: Sequence[Form], config: Config) -> tuple[int, ...]:
    """The sizes at which the four slots are cut. A plane that is reduced must stay whole."""
    limits = largest_extents(config)
    return (*limits[:2], LONGEST_AXIS, LONGEST_AXIS) if forms[-1].task.reduces else limits


def _arrangements(
    forms: Sequence[Form], loops: Sequence[Loop], config: Config
) -> Iterator[_Arrangement]:
    """Each loop in turn is the columns, and each other the channels. Ties go to the first."""
    # The first walks the result in the order of its addresses.
    loops = sorted(loops, key=lambda loop: (loop.strides[-1], loop.strides[0]))
    single = Loop(1, (0,) * sum(len(form.starts) for form in forms))
    reduces = forms[-1].task.reduces
    for column, channel in product([*range(len(loops)), None], [None, *range(len(loops))]):
        if column is not None and column == channel:
            continue
        rest = [loop for index, loop in enumerate(loops) if index not in (column, channel)]
        columns, channels = (single if x is None else loops[x] for x in (column, channel))
        # Loops that are reduced need a slot most, and then the longest.
        by_need = sorted(rest, key=lambda loop: (reduces and loop.strides[-1] > 0, -loop.size))
        for has_rows in (True, False) if rest else (True,):
            inner, outer = by_need[: 1 + has_rows], by_need[1 + has_rows :]
            first, second, *_ = [*sorted(inner, key=rest.index), single, single]
            rows, groups = (first, second) if has_rows else (single, first)
            each = _Arrangement((groups, channels, rows, columns), tuple(outer))
            yield each
            if forms[-1].task.is_neural and config.corner_turn and columns.strides[-1] > 1:
                # A pass has a channel for each core, and the corner turn gathers no more.
                yield each._replace(active_ne=(min(config.cores, channels.size) - 1).bit_length())


def _is_legal(forms: Sequence[Form], arrangement: _Arrangement) -> bool:
    groups, channels, rows, columns = arrangement.slots
    within_plane = [loop for loop in (rows, columns) if loop.size > 1]
    outside = [loop for loop in (groups, channels, *arrangement.outer) if loop.size > 1]
    first = forms[0].task
    if forms[-1].task.reduces and (
        any(loop.strides[-1] for loop in within_plane) or not all(x.strides[-1] for x in outside)
    ):
        return False
    if first.task_type == TaskType.OFFSET_GAIN and any(loop.strides[1] for loop in within_plane):
        return False
    if first.is_neural and columns.size > 1 and columns.strides[0] != 1:
        return False
    return all(min(x, y) <= 1 for x, y in zip(columns.strides, channels.strides, strict=True))


def _pieces(
    forms: Sequence[Form], arrangement: _Arrangement, config: Config
) -> Iterator[list[Task]]:
    """Loops without a slot, and those too long for theirs, take a task or a pair for each step."""
    walked = [*arrangement.slots, *arrangement.outer]
    limits = _limits(forms, config)
    chunks = [*limits, *[1] * len(arrangement.outer)]
    ranges = [range(0, loop.size, chunk) for loop, chunk in zip(walked, chunks, strict=True)]
    for place in product(*ranges):
        tasks, first = [], 0
        for form in forms:
            own = slice(first, first := first + len(form.starts))
            sizes = (min(n, x.size - at) for x, n, at in zip(walked, limits, place, strict=False))
            slots = [Loop(n, x.strides[own]) for n, x in zip(sizes, walked, strict=False)]
            steps = zip(*(loop.strides[own] for loop in walked), strict=True)
            moves = [2 * sum(map(int.__mul__, place, each)) for each in steps]
            starts = tuple(
                x and (x[0], x[1] + by) for x, by in zip(form.starts, moves, strict=True)
            )
            task = placed_task(form._replace(starts=starts), slots, config)
            tasks.append(replace(task, active_ne=arrangement.active_ne) if task.is_neural else task)
        yield tasks


def placed_task(form: Form, slots: Sequence[Loop], config: Config) -> Task:
    """The task for these groups, channels, rows and columns, with a stride for each operand."""
    g, c, h, w = (loop.size for loop in slots)
    fields: dict[str, Any] = {"groups": g, "cin": c, "cout": c}
    fields |= {"hin": h, "hout": h, "win": w, "wout": w}
    for index, operand in enumerate(operands(form.task)):
        fields |= _operand_fields(form, operand, index, slots, config)
    return replace(form.task, **fields)


def chained_fields(operand: Operand) -> dict[str, int]:
    return view_fields(operand, View(None, 0)) | {f"{operand}_place": int(Place.CHAIN)}


def _operand_fields(
    form: Form, operand: Operand, index: int, slots: Sequence[Loop], config: Config
) -> dict[str, int]:
    task, start = form.task, form.starts[index]
    if start is None:
        return chained_fields(operand)
    group, channel, row, column = (2 * loop.strides[index] for loop in slots)
    fields, interleave = {}, 1
    if operand == "source2" and task.task_type == TaskType.OFFSET_GAIN:
        row = form.gain_row
    elif operand != "result" and not task.is_neural:
        for axis, loop in zip("chw", slots[1:], strict=True):
            fields[f"{operand}_broadcast_{axis}"] = int(loop.size > 1 and not loop.strides[index])
    # Where a few channels fill the space between columns, the corner turn writes whole runs.
    is_set = slots[1].size in _INTERLEAVES and (channel, column) == (2, 2 * slots[1].size)
    can_write = config.corner_turn and (start[0] is not None or config.l2_kernels)
    if operand == "result" and is_set and can_write and not form.is_in_place:
        interleave = slots[1].size
    elif column > 2:
        unit = "neural" if task.is_neural else "planar"
        fields[f"{unit if operand == 'result' else operand}_transpose"] = 1
        channel = column
    return fields | view_fields(operand, View(*start, group, channel, row, interleave))
