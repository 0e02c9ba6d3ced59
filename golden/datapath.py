"""One whole task: fetch its operands, compute, and store the result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from openane.golden import fp16, int8, lookup, neural, planar
from openane.golden.fetch import ADDRESS_MASK
from openane.golden.streams import Coefficients, read_streams
from openane.golden.tensors import gather, scatter
from openane.isa.coefficients import stream_cores
from openane.isa.config import FULL_L2_BYTES, OPTIONS, Config
from openane.isa.errors import EngineFault
from openane.isa.registers import Cause, Counters
from openane.isa.rules import absent_option, exceeded_limit
from openane.isa.task import Element, Place, Task
from openane.isa.views import (
    Operand,
    View,
    element_shape,
    is_int8,
    is_transposed,
    l2_view_of,
    operands,
    stored_operands,
    stored_shape,
    view_of,
)


class Datapath:
    """The engine below the Task Manager, with its L2 and the memory that it can reach."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.l2 = np.zeros(config.l2_bytes, np.uint8)
        self.map_memory(0)

    def map_memory(self, size: int) -> None:
        self.memory = np.zeros(size, np.uint8)
        self._parsed: dict[Task, tuple[list[np.ndarray], Coefficients]] = {}

    def run(self, tasks: Sequence[Task], bars: Sequence[int]) -> list[Counters]:
        """Run a valid task, or a chained pair, whose counts all go to the first.

        Raises `EngineFault` with the cause that the RTL would report.
        """
        for task in tasks:
            if task.source1_place == Place.KEEP:
                kept = self._fetch(task, "source1", bars)
                scatter(self.l2, l2_view_of(task, "source1"), kept)
        result, saturated = np.zeros(0), 0
        for task in tasks:
            result, count = self._compute(task, bars, chained=result)
            saturated += count
        self._store(tasks[-1], bars, result)
        infinite = 0 if tasks[-1].looks_up else int(np.count_nonzero(fp16.is_infinite(result)))
        return [Counters(saturated, infinite), Counters()][: len(tasks)]

    def check(self, task: Task, bars: Sequence[int]) -> None:
        """Raise the faults that the task's fields show, before anything has moved."""
        if option := absent_option(task, self.config):
            raise EngineFault(
                f"{option} was not built", Cause.ABSENT_UNIT, detail=OPTIONS.index(option)
            )
        if (limit := exceeded_limit(task, self.config)) is not None:
            raise EngineFault("the task is too large", Cause.TOO_LARGE, detail=limit)
        views = [(operand, view_of(task, operand)) for operand in stored_operands(task)]
        used = [view.bar for _, view in views if view.bar is not None]
        if stream_cores(task) and not task.kernel_place:
            used.append(task.kernel_bar)
        if any(bars[bar] % 2 for bar in used):
            raise EngineFault("a BAR in use is odd", Cause.MISALIGNED)
        if task.source1_place == Place.KEEP:
            views.append(("source1", l2_view_of(task, "source1")))
        if len(self.l2) == FULL_L2_BYTES:
            return  # its addresses wrap
        for operand, view in views:
            if task.looks_up and operand == "source1":
                continue  # only the rows that are named can fault
            if view.bar is None and view.end(stored_shape(task, operand)) > len(self.l2):
                raise EngineFault(f"{operand} reaches past the end of L2", Cause.L2_RANGE)

    def _compute(
        self, task: Task, bars: Sequence[int], chained: np.ndarray
    ) -> tuple[np.ndarray, int]:
        def source(operand: Operand) -> np.ndarray:
            if getattr(task, f"{operand}_place") == Place.CHAIN:
                return chained
            stored = self._fetch(task, operand, bars)
            return stored if task.is_neural and task.int8_mode else _elements(task, operand, stored)

        if task.looks_up:
            table = view_of(task, "source1")
            read = partial(self._halfwords, None if table.bar is None else bars[table.bar])
            return lookup.compute(task, table, source("source2"), read), 0
        if task.is_neural:
            return neural.compute(task, source("source1"), self._coefficients(task, bars))
        return planar.compute(task, *map(source, operands(task)[:-1])), 0

    def _store(self, task: Task, bars: Sequence[int], result: np.ndarray) -> None:
        stored = _turned(task, "result", result)
        if is_int8(task, "result"):
            stored = int8.narrow(result, task.result_zero, self._fetch(task, "result", bars))
        elif task.result_type == Element.BYTE:
            stored = int8.to_unsigned(stored)
        scatter(*self._locate(task, "result", bars), stored)

    def _locate(self, task: Task, operand: Operand, bars: Sequence[int]) -> tuple[np.ndarray, View]:
        view = view_of(task, operand)
        if view.bar is None:
            return self.l2, view
        view = replace(view, offset=(bars[view.bar] + view.offset) & ADDRESS_MASK)
        if view.end(stored_shape(task, operand)) > len(self.memory):
            cause = Cause.BUS_WRITE if operand == "result" else Cause.BUS_READ
            raise EngineFault(f"{operand} lies outside memory", cause)
        return self.memory, view

    def _fetch(self, task: Task, operand: Operand, bars: Sequence[int]) -> np.ndarray:
        return gather(*self._locate(task, operand, bars), stored_shape(task, operand))

    def _halfwords(self, base: int | None, offsets: np.ndarray) -> np.ndarray:
        """Of a table, in memory from `base` on or else in L2. Only what is read can fault."""
        if base is None:
            store, cause = self.l2, Cause.L2_RANGE
            addresses = offsets % FULL_L2_BYTES if len(store) == FULL_L2_BYTES else offsets
        else:
            store, cause, addresses = self.memory, Cause.BUS_READ, (base + offsets) & ADDRESS_MASK
        if addresses.max(initial=0) + 2 > len(store):
            raise EngineFault("a row of source 1 lies outside memory or L2", cause)
        return np.asarray(store[addresses] | store[addresses + 1].astype(np.uint16) << 8)

    def _coefficients(self, task: Task, bars: Sequence[int]) -> Coefficients:
        """Parse the streams, unless this task met the same bytes before, as in a batch."""
        streams = []
        store, base = (self.l2, 0) if task.kernel_place else (self.memory, bars[task.kernel_bar])
        for core in range(stream_cores(task)):
            start = (base + task.kernel_offset[core]) & ADDRESS_MASK
            size = task.kernel_size[core] * task.kernel_enable[core]
            streams.append(store[start : start + size])
        known = self._parsed.get(task)
        if known is None or not all(map(np.array_equal, known[0], streams)):
            # One large copy is much quicker to allocate than one for each core.
            ends = np.cumsum([0, *map(len, streams)])
            copies = np.split(np.concatenate([store[:0], *streams]), ends)[1:-1]
            known = self._parsed[task] = (copies, read_streams(task, [x.data for x in copies]))
        return known[1]


def _elements(task: Task, operand: Operand, stored: np.ndarray) -> np.ndarray:
    """A source as fp16, along the task's own axes."""
    if getattr(task, f"{operand}_type") == Element.BYTE:
        stored = int8.from_unsigned(stored)
    if not is_int8(task, operand):
        return _turned(task, operand, stored)
    return int8.widen(stored, element_shape(task, operand)[1], getattr(task, f"{operand}_zero"))


def _turned(task: Task, operand: Operand, values: np.ndarray) -> np.ndarray:
    return values.swapaxes(1, 3) if is_transposed(task, operand) else values
