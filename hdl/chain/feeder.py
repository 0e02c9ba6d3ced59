"""From the planar engine to the cores."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import Queue, decoupled, fires, fork, forward, has_room
from openane.hdl.planar.work import SPANS_AHEAD, Work
from openane.hdl.tile.rows import build_rows
from openane.hdl.tile.spans import SLOT_BITS, Spans, results, source
from openane.hdl.tile.vectors import rotate_down, run_mask
from openane.isa.config import Config


class RowFeeder(Block):
    """Stand in for the cores' source DMA, with rows that the planar engine computes on demand.

    What the cores read twice, the planar engine computes twice. It takes one of the planar
    engine's results a cycle.

    Parameters
    ----------
    config
        Gives the values in a result and in a row.

    Members
    -------
    fill
        The cores' padding.
    span_limit
        Most elements in one piece of work.
    source
        The cores' spans in, and their rows out in the same order.
    work, results
        To the planar engine, and back.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "fill": In(16),
                "span_limit": In(shapes.TILE_WIDTH),
                "source": In(source(config)),
                "work": Out(stream.Signature(Work)),
                "results": In(results(config.result_width)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        place = data.StructLayout({"slot": SLOT_BITS, "count": shapes.TILE_WIDTH})
        m.submodules.places = places = Queue(place, 2 * SPANS_AHEAD)
        wanted = decoupled(m, "wanted", self.source.spans)
        to_cut = Spans.create()
        fork(m, "wanted", wanted, [to_cut, places.i])
        m.d.comb += to_cut.payload.eq(wanted.payload)
        m.d.comb += assign(places.i.p, slot=wanted.p.slot, count=wanted.p.count)
        self._cut(m, to_cut)
        self._gather(m, places.o)
        return m

    def _cut(self, m: Module, spans: Any) -> None:
        span, work = spans.p, self.work
        taken = Signal(SLOT_BITS)
        left = named(m, "left", (span.count - taken)[: len(span.count)])
        is_last = named(m, "is_last", left <= self.span_limit)
        m.d.comb += [
            *assign(work.p.span, group=span.group, channel=span.channel, y=span.y),
            *assign(work.p.span, x=span.x + taken, count=Mux(is_last, left, self.span_limit)),
            work.valid.eq(spans.valid & (span.count != 0)),
            spans.ready.eq((work.ready & is_last) | (span.count == 0)),
        ]
        with m.If(fires(work)):
            m.d.sync += taken.eq(Mux(is_last, 0, taken + self.span_limit))

    def _gather(self, m: Module, places: Any) -> None:
        rows = stream.Signature(16 * self.config.row_values).create()
        result, is_empty = self.results.p, places.p.count == 0
        filled = Signal(SLOT_BITS)
        count = named(m, "count", Mux(is_empty, 0, result.span.count))
        slot = named(m, "slot", (places.p.slot + filled)[:SLOT_BITS])
        ends_row = named(m, "ends_row", filled + count >= places.p.count)
        step = named(m, "step", places.valid & has_room(rows) & (self.results.valid | is_empty))
        m.d.comb += [places.ready.eq(step & ends_row), self.results.ready.eq(step & ~is_empty)]
        with m.If(step):
            m.d.sync += filled.eq(Mux(ends_row, 0, filled + count))
        placed = rotate_down(result.values, (-slot)[: log2(self.config.result_width)])
        covered = named(m, "covered", run_mask(slot, count, self.config.staged_values))
        build_rows(m, rows, step, ends_row, named(m, "placed", placed), covered, self.fill)
        forward(m, rows, self.source.rows)
