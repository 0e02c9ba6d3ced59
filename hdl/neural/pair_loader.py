"""The window loader of a compact engine, whose source DMA gives two values at a time."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream

from openane.hdl import shapes
from openane.hdl.lib.bits import log2, smaller
from openane.hdl.lib.loops import nested_loops
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.neural.plan import taps_in_phase
from openane.hdl.neural.window_loader import WindowLoader
from openane.hdl.tile.spans import Span


class PairLoader(WindowLoader):
    """Ask for each row of a window in pairs of columns, one pair a cycle.

    Every row has `plan.window_width` columns, even under a tile that the tensor's edge cuts short.

    Parameters
    ----------
    config
        Gives the widths of the counters.

    Members
    -------
    task, plan, jobs, spans
        As for `WindowLoader`.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task, plan, job = self.task, self.plan, self.jobs.p
        widths = shapes.KeptBits.of(self.config)
        pairs = stream.Signature(0).create()
        column = Signal(log2(self.config.staged_values))
        row = Signal(shapes.KERNEL_HEIGHT)
        phase = Signal(1)
        summed = Signal(widths.channel)
        ends = nested_loops(
            m,
            pairs.valid & pairs.ready,
            (column, 2, plan.window_width),
            (row, 1, taps_in_phase(m, "rows", plan.window_rows, task.sy, phase)),
            (phase, 1, registered(m, "phases", smaller(task.sy, plan.window_rows))),
            (summed, 1, plan.summed_channels),
        )
        m.d.comb += [pairs.valid.eq(self.jobs.valid), self.jobs.ready.eq(pairs.ready & ends[-1])]

        p = Pipeline(m, pairs, self.spans)
        own = (job.channel >> plan.phases_log2) * task.unicast_cin
        group, channel, y, x, is_pair = p.cut(
            group=job.group,
            channel=(Mux(task.unicast, own, 0) + summed)[: widths.channel],
            y=(((job.y + row) << task.sy[1] | phase) - task.py)[: widths.row + 3].as_signed(),
            x=((job.x << task.sx[1]) + (column - task.px))[: widths.column + 3].as_signed(),
            is_pair=~(ends[0] & plan.window_width[0]),
        )
        span = self._clipped(m, y, x, is_pair)
        m.d.comb += assign(span, group=group, channel=channel)
        p.finish(span)
        return m

    def _clipped(self, m: Module, y: Any, x: Any, is_pair: Any) -> Signal:
        """The part of a pair that is inside. With replicated edges, a pair at one has one value."""
        task = self.task
        span = Signal(Span)
        last_row, last_column = (
            registered(m, f"last_{name}", (size - 1)[: len(size)])
            for name, size in (("row", task.hin), ("column", task.win))
        )
        is_above, is_below = y[-1], named(m, "is_below", ~y[-1] & (y[:-1] > last_row))
        is_left, is_last = x[-1], named(m, "is_last", x == last_column)
        is_right = named(m, "is_right", ~is_left & (x[:-1] > last_column))
        m.d.comb += span.y.eq(Mux(is_above, 0, Mux(is_below, last_row, y[:-1])))
        m.d.comb += span.x.eq(Mux(is_left, 0, Mux(is_right, last_column, x[:-1])))
        with m.If(task.replicates):
            m.d.comb += assign(span, count=1 + is_pair, repeats=is_left | is_last | is_right)
        with m.Elif(~is_above & ~is_below):
            first, second = ~is_left & ~is_right, is_pair & Mux(is_left, x.all(), ~is_last)
            second &= ~is_right
            m.d.comb += assign(span, slot=is_left, count=Cat(first ^ second, first & second))
        return span
