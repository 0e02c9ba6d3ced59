"""Finding the first task and element at which an engine departs from the golden model."""

from typing import TYPE_CHECKING

import numpy as np

from openane.isa.config import Config
from openane.isa.descriptions import describe
from openane.isa.errors import Mismatch
from openane.isa.program import Program
from openane.runtime.inputs import Batch
from openane.runtime.task_results import TaskResult, task_results
from openane.timing.placement import place_of

if TYPE_CHECKING:
    from openane.runtime.engine import Engine, Result


def check_tasks(
    engine: "Engine", golden: "Engine", program: Program, batch: Batch, first_item: int | None
) -> None:
    """Raise a `Mismatch` at the first task whose result or counters differ.

    Messages number the batch's items from `first_item`, or not at all if that is None.
    """
    for index in range(len(batch)):
        item = None if first_item is None else first_item + index
        results = [task_results(each, program, batch.item(index)) for each in (engine, golden)]
        for ours, theirs in zip(*results, strict=True):
            _compare_task(program, engine.config, item, ours, theirs)


def check_run(got: "Result", wanted: "Result") -> None:
    """Raise a `Mismatch` if the outputs or the counters of two whole runs differ."""
    for name, values in wanted.outputs.items():
        if (index := _first_difference(got.outputs[name], values)) is not None:
            raise Mismatch(
                f"output {name!r}, element {_in_words(index, got.outputs[name], values)}",
                element=index,
            )
    for number, (ours, theirs) in enumerate(zip(got.counters, wanted.counters, strict=True)):
        if (ours.saturated, ours.infinite) != (theirs.saturated, theirs.infinite):
            raise Mismatch(f"task {number} counts other saturations or infinities", task=number)


def _compare_task(
    program: Program, config: Config, item: int | None, ours: TaskResult, theirs: TaskResult
) -> None:
    first, number = ours.tasks[0], ours.tasks[-1]
    task, traced = program.tasks[number], f"{first}:{number + 1}" if first < number else number
    what = ": ".join(filter(None, [program.layers[number], describe(task)]))
    where = f"task {number}{'' if item is None else f' of item {item}'} ({what})"
    advice = f"To see it, run again with --trace run.fst --trace-tasks {traced}"
    if (index := _first_difference(ours.values, theirs.values)) is not None:
        place = place_of([program.tasks[each] for each in ours.tasks], config, index)
        raise Mismatch(
            f"{where}: result [group, channel, row, column] = "
            f"{_in_words(index, ours.values, theirs.values)}. It came from {place}. {advice}",
            task=number,
            element=index,
            core=place.core,
            lane=place.lane,
        )
    counted, wanted = ((each.saturated, each.infinite) for each in (ours, theirs))
    if counted != wanted:
        raise Mismatch(
            f"{where}: (saturated, infinite) is {counted}, but the golden model counts {wanted}. "
            + advice,
            task=number,
        )


def _bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


def _first_difference(got: np.ndarray, wanted: np.ndarray) -> tuple[int, ...] | None:
    wrong = _bits(got) != _bits(wanted)
    return tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape))) if wrong.any() else None


def _in_words(index: tuple[int, ...], got: np.ndarray, wanted: np.ndarray) -> str:
    ours, theirs = (
        f"{x[index]!s} ({_bits(x)[index]:#0{2 + 2 * x.itemsize}x})" for x in (got, wanted)
    )
    return (
        f"{list(index)} is {ours}, but the golden model has {theirs}; "
        f"{np.count_nonzero(_bits(got) != _bits(wanted)):,} of {got.size:,} elements differ"
    )
