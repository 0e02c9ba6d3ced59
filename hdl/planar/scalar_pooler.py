"""Max pooling in a compact engine."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream

from openane.hdl import shapes
from openane.hdl.lib.loops import nested_loops
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import fires, has_room
from openane.hdl.planar.pooler import Pooler
from openane.hdl.tile.spans import Span


class ScalarPooler(Pooler):
    """A `Pooler` whose spans have one element. It reads a window's elements one a cycle.

    Parameters
    ----------
    config
        Gives the widths of the coordinates.

    Members
    -------
    task, pooled, source
        As for `Pooler`.
    """

    def _window(self, m: Module, name: str, step: Any) -> tuple[Signal, Signal, Signal]:
        """Count through a window. Returns the row, the column, and whether they are its last."""
        row = Signal(shapes.KERNEL_HEIGHT, name=f"{name}_row")
        column = Signal(shapes.KERNEL_COLUMN, name=f"{name}_column")
        ends = nested_loops(m, step, (column, 1, self.task.kw), (row, 1, self.task.kh))
        return row, column, ends[-1]

    def _request(self, m: Module) -> None:
        task, wanted, widths = self.task, self.pooled.spans, shapes.KeptBits.of(self.config)
        elements = stream.Signature(0).create()
        row, column, is_last = self._window(m, "asked", fires(elements))
        m.d.comb += [elements.valid.eq(wanted.valid), wanted.ready.eq(elements.ready & is_last)]
        p, first = Pipeline(m, elements, self.source.spans), wanted.p
        # Padding before the tensor wraps round, to beyond its end.
        group, channel, y, x = p.cut(
            group=first.group,
            channel=first.channel,
            y=((first.y << task.sy[1]) + (row - task.py))[: widths.row + 2],
            x=((first.x << task.sx[1]) + (column - task.px))[: widths.column + 2],
        )
        span = Signal(Span)
        is_inside = (y < task.hin) & (x < task.win)
        m.d.comb += assign(span, group=group, channel=channel, y=y, x=x, count=is_inside)
        p.finish(span)

    def _compare(self, m: Module) -> None:
        rows, pooled = self.source.rows, self.pooled.rows
        *_, is_last = self._window(m, "found", fires(rows))
        largest = Signal(16, reset_less=True)
        value = rows.payload[:16]
        is_first = Signal(init=1)
        m.d.comb += [rows.ready.eq(has_room(pooled)), pooled.payload.eq(largest)]
        with m.If(rows.ready):
            m.d.sync += pooled.valid.eq(rows.valid & is_last)
        is_larger = Mux(value[15] == largest[15], (value > largest) ^ value[15], largest[15])
        with m.If(fires(rows)):
            m.d.sync += is_first.eq(is_last)
            with m.If(named(m, "grows", is_first | is_larger)):
                m.d.sync += largest.eq(value)
