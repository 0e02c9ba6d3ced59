"""The planar engine with `serial_planar`."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import connect, flipped

from openane.hdl.lib.floats import from_struct
from openane.hdl.lib.lean import LeanQueue, low_bits
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import fires, fork
from openane.hdl.planar.combiner import Numbers
from openane.hdl.planar.engine import PlanarEngine
from openane.hdl.planar.final_stage import round_off
from openane.hdl.planar.float_ring import FloatRing
from openane.hdl.planar.serial_reducer import SerialReducer
from openane.hdl.planar.work import Work
from openane.hdl.tile.spans import Walker, span_bits
from openane.isa import rules
from openane.isa.task import PlanarMode, Post

ELEMENTS_IN_FLIGHT = 128


class SerialPlanarEngine(PlanarEngine):
    """After reset, run one task an element at a time, in a `FloatRing`.

    An element takes four cycles. In a reduction only one is inside at a time, and takes 28.

    Parameters
    ----------
    config
        Gives the widths of the coordinates.

    Members
    -------
    task, sources, results, report
        As for `PlanarEngine`.
    chained, turns, channels_first, span_limit, work, work_ends
        Unused.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task, reduces = self.task, registered(m, "reduces", rules.reducing(self.task))
        m.submodules.ring = ring = FloatRing()
        m.submodules.reducer = reducer = SerialReducer()
        connect(m, flipped(task), ring.task)
        connect(m, reducer.o, ring.totals)
        first = self._pooled(m)
        walker, due = self._ask(m, first.spans, reduces)

        # Every row that arrives is one element, so there is nothing else to wait for.
        chunks = stream.Signature(data.StructLayout({"part": 0, "ends_span": 1})).create()
        operands = self._slice(m, chunks, first.rows, self.sources[1].rows)
        is_waiting = Signal()  # for the reducer to take the element, or for its plane's result
        to_reduce = named(m, "to_reduce", ring.o.valid & ~ring.is_final)
        m.d.comb += [
            *assign(chunks, valid=~is_waiting, ready=fires(ring.i)),
            chunks.p.ends_span.eq(1),
            *assign(ring.i, valid=operands.valid, payload=operands.payload[0]),
            *assign(reducer.i, valid=to_reduce, payload=ring.o.payload),
            *assign(reducer, kind=task.reduce, ends_plane=due.o.p.ends_plane),
            due.o.ready.eq(fires(self.results) | (fires(reducer.i) & ~due.o.p.ends_plane)),
            self.results.p.span.eq(due.o.p.span),
        ]
        m.d.sync += is_waiting.eq((is_waiting & ~due.o.ready) | (reduces & fires(ring.i)))
        is_ending = self._end(m, ring)
        m.d.comb += ring.o.ready.eq(Mux(ring.is_final, is_ending, reducer.i.ready))

        computes = named(m, "computes", ring.steps | is_waiting)
        m.d.comb += assign(
            self.report,
            done=walker.done & ~due.holds,
            computes=computes,
            lacks_input=~computes & due.holds & ~operands.valid,
            progress=fires(self.sources[0].rows),
        )
        return m

    def _ask(self, m: Module, first: Any, reduces: Signal) -> tuple[Walker, LeanQueue]:
        """Ask the sources for each element. Returns the walk, and the queue of those under way."""
        task = self.task
        second = stream.Signature(Work).create()
        m.submodules.walker = walker = Walker(self.config)
        kept = low_bits(Work, span=0) | span_bits(self.config)
        m.submodules.due = due = LeanQueue(Work, ELEMENTS_IN_FLIGHT, kept)
        fork(m, "walked", walker.spans, [first, second, due.i])
        self._request_second(m, second)
        m.d.comb += [
            *assign(walker.extents, groups=task.groups, channels=task.cout),
            *assign(walker.extents, rows=task.hout, columns=task.wout),
            walker.width.eq(1),
            due.i.p.ends_plane.eq(walker.ends_plane),
        ]
        for span in (first.p, second.p.span, due.i.p.span):
            m.d.comb += [span.eq(walker.spans.p), span.count.eq(1)]
        with m.If(reduces):
            m.d.comb += assign(due.i.p.span, y=0, x=0)
        return walker, due

    def _end(self, m: Module, ring: FloatRing) -> Any:
        """Turn the ring's final values into `results`. Returns whether one can be taken."""
        task = self.task
        final = stream.Signature(0).create()
        plain = Numbers.create()
        rounded = stream.Signature(16).create()
        value = from_struct(ring.o.payload)
        has_relu = (task.planar_modes == PlanarMode.RELU) | (task.post == Post.RELU)
        m.d.comb += final.valid.eq(ring.o.valid & ring.is_final)
        Pipeline(m, final, plain).finish(value.zeroed(value.negative & has_relu).bits())
        round_off(m, plain, rounded, task.post)
        m.d.comb += [
            self.results.valid.eq(rounded.valid),
            self.results.p.values.eq(rounded.payload),
            rounded.ready.eq(self.results.ready),
        ]
        return final.ready
