"""Steps and tasks for look-ups."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from openane.compiler.backend.allocation import Address
from openane.compiler.backend.layout import Layout
from openane.compiler.backend.schedule import Schedule
from openane.compiler.backend.steps import Fetch
from openane.compiler.limits import LONGEST_AXIS, MAX_CHANNELS, MAX_GROUPS
from openane.isa.task import Task, TaskType
from openane.isa.views import View, operands, view_fields

_LIMITS = (MAX_GROUPS, MAX_CHANNELS, LONGEST_AXIS)


def add_lookup(schedule: Schedule, sources: list[Layout], home: Layout | None) -> Layout:
    table, digits = (x if _has_rows(x) else schedule.plain(x) for x in sources)
    shape = (*digits.shape[:2], table.shape[2])
    result = home if home and _has_rows(home) else Layout.dense(shape)
    task = Task(task_type=int(TaskType.LOOKUP), cin=table.shape[1])
    schedule.steps.append(Fetch(schedule.layer, task, (table, digits), result))
    return result


def _has_rows(x: Layout) -> bool:
    return x.is_simple() and (not x.axes[2] or x.stride(2) == 1)


def lookup_tasks(step: Fetch, address: Address) -> Iterator[Task]:
    """One, unless an axis is longer than a descriptor can count."""
    shape = step.result.shape
    for group, row, column in product(*map(range, (0, 0, 0), shape, _LIMITS)):
        starts = zip((group, row, column), shape, _LIMITS, strict=True)
        groups, rows, columns = (min(limit, size - start) for start, size, limit in starts)
        fields: dict[str, Any] = {"groups": groups, "cout": rows, "win": columns, "wout": columns}
        places = (group, 0, column), (group, row, 0), (group, row, column)
        layouts = zip(operands(step.task), (*step.sources, step.result), places, strict=True)
        for operand, x, place in layouts:
            bar, start = address(x)
            start += 2 * sum(index * x.stride(axis) for axis, index in enumerate(place))
            fields |= view_fields(operand, View(bar, start, 2 * x.stride(0), 2 * x.stride(1)))
        yield replace(step.task, **fields)
