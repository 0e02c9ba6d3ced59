"""Fetches the rows of a table that a tensor of indices names. Our extension."""

from typing import Any

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.control.unit_status import Report
from openane.hdl.lib import fp16
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import decoupled, fires
from openane.hdl.tile.spans import Walker, results, source
from openane.isa.config import Config
from openane.isa.task import DIGIT_BITS, RADIX


class Digits(data.Struct):
    high: signed(DIGIT_BITS + 1)
    low: signed(DIGIT_BITS + 1)
    fit: 1


class Row(data.Struct):
    number: shapes.CHANNEL
    exists: 1


class Lookup(Block):
    """After reset, copy the row of source 1 that each index in source 2 names, a span a cycle.

    Indices are read ahead, so only the first row waits for memory twice. A row that does not exist
    is asked for as empty spans, which the source DMA answers with its fill.

    Parameters
    ----------
    config
        Gives the elements in a span.

    Members
    -------
    task
        It holds still.
    sources
        The table, and the indices.
    results
        The table's rows, in the cycle in which they arrive.
    report
        What it is doing, and when it is done.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "task": In(TaskWires),
                "sources": Out(source(config)).array(2),
                "results": Out(results(config.tile_values)),
                "report": Out(Report),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        table, indices = self.sources
        indexing = self._walker(m, "indexing", 2, 2)
        reading = self._walker(m, "reading", self.task.wout, self.config.tile_values)
        writing = self._walker(m, "writing", self.task.wout, self.config.tile_values)
        wiring.connect(m, indexing.spans, wiring.flipped(indices.spans))
        rows, span = self._rows(m, indices.rows), reading.spans.p
        m.d.comb += [
            *assign(table.spans.p, group=span.group, channel=rows.p.number, x=span.x),
            table.spans.p.count.eq(Mux(rows.p.exists, span.count, 0)),
            table.spans.valid.eq(rows.valid),
            reading.spans.ready.eq(fires(table.spans)),
            rows.ready.eq(table.spans.ready & reading.ends_plane),
            *assign(self.results.p, span=writing.spans.p, values=table.rows.payload),
            self.results.valid.eq(table.rows.valid),
            table.rows.ready.eq(self.results.ready),
            writing.spans.ready.eq(fires(table.rows)),
            *assign(self.report, done=writing.done, lacks_input=~writing.done & ~table.rows.valid),
        ]
        return m

    def _walker(self, m: Module, name: str, columns: Any, width: int) -> Walker:
        m.submodules[name] = walker = Walker(self.config)
        size = {"groups": self.task.groups, "channels": self.task.cout, "columns": columns}
        m.d.comb += [*assign(walker.extents, rows=1, **size), walker.width.eq(width)]
        return walker

    def _rows(self, m: Module, indices: Any) -> Any:
        """The row that each pair of fp16 digits names, two cycles later."""
        digits = stream.Signature(Digits).create()
        rows = stream.Signature(Row).create()
        high, low = indices.payload[:16], indices.payload[16:32]
        m.d.comb += [
            *assign(digits.p, high=_whole(m, "high", high), low=_whole(m, "low", low)),
            digits.p.fit.eq(_fits(high) & _fits(low)),
            digits.valid.eq(indices.valid),
            indices.ready.eq(digits.ready),
        ]
        known = decoupled(m, "digits", digits)
        number = named(m, "number", known.p.high.shift_left(log2(RADIX)) + known.p.low)
        exists = known.p.fit & (number >= 0) & (number < self.task.cin)
        m.d.comb += [
            *assign(rows.p, number=number, exists=exists),
            rows.valid.eq(known.valid),
            known.ready.eq(rows.ready),
        ]
        return decoupled(m, "row", rows)


def _fits(x: Any) -> Value:
    return fp16.exponent(x) < 15 + DIGIT_BITS


def _whole(m: Module, name: str, x: Any) -> Value:
    """An fp16 value that `_fits`, without its fraction."""
    size = Signal(DIGIT_BITS, name=f"{name}_size")
    m.d.comb += size.eq((fp16.significand(x) << fp16.exponent(x)) >> fp16.UNIT_EXPONENT)
    return Mux(fp16.sign(x), -size, size)
