"""What a run is warned about, by the command and by the Python API alike."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Protocol

import numpy as np

from openane.isa.descriptions import describe
from openane.isa.errors import caution
from openane.isa.program import Program
from openane.runtime.inputs import Inputs, as_fp16

if TYPE_CHECKING:
    from openane.runtime.engine import Result

_WARNED_TASKS = 5


class Verdict(Protocol):
    @property
    def error(self) -> float: ...

    @property
    def warning(self) -> str | None: ...


Check = Callable[[Inputs, "Result"], Verdict]
_CHECKS: dict[int, Check] = {}


def attach_check(program: Program, check: Check) -> None:
    """For as long as this very object lives. A copy, a file or a worker has no model to go by."""
    _CHECKS[id(program)] = check
    weakref.finalize(program, _CHECKS.pop, id(program))


def verdict_on(program: Program, inputs: Inputs, result: "Result") -> Verdict | None:
    check = _CHECKS.get(id(program))
    return check(inputs, result) if check else None


def warn_of_troubles(program: Program, inputs: Inputs, result: "Result") -> None:
    for text in troubles(program, inputs, result, verdict_on(program, inputs, result)):
        caution(text)


def troubles(
    program: Program, inputs: Inputs, result: "Result", verdict: Verdict | None
) -> Iterator[str]:
    """Infinities that leave a model's outputs right are only those of a mask."""
    minds_infinities = verdict is None or bool(verdict.warning)
    if minds_infinities:
        yield from _troubled_inputs(program, inputs)
    yield from troubled_tasks(program, result, minds_infinities=minds_infinities)
    if verdict and verdict.warning:
        yield verdict.warning


def _troubled_inputs(program: Program, inputs: Inputs) -> Iterator[str]:
    floats = {each.name for each in program.inputs if each.dtype == "float16"}
    if isinstance(inputs, Mapping):
        arrays = {f"input {name!r}": x for name, x in inputs.items() if name in floats}
    else:
        arrays = {"the input": inputs} if floats else {}
    for what, array in arrays.items():
        if count := np.count_nonzero(~np.isfinite(as_fp16(array, what))):
            yield f"{count:,} values of {what} are NaN, infinite or too large for fp16."


def troubled_tasks(program: Program, result: "Result", *, minds_infinities: bool) -> Iterator[str]:
    counted = enumerate(result.counters)
    troubled = [(n, x) for n, x in counted if x.saturated or (x.infinite and minds_infinities)]
    for number, counters in troubled[:_WARNED_TASKS]:
        yield (
            f"task {number} ({program.layers[number] or describe(program.tasks[number])}) "
            f"saturated {counters.saturated:,} accumulators "
            f"and wrote {counters.infinite:,} infinities."
        )
    if (more := len(troubled) - _WARNED_TASKS) > 0:
        yield f"so did {more:,} more tasks; the counters of a report or a result list them."
