"""From the cores to the planar engine."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out, connect, flipped

from openane.hdl.control.task_wires import TaskWires
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.streams import Queue, fork
from openane.hdl.planar.work import SPANS_AHEAD, Work
from openane.hdl.tile.spans import results
from openane.hdl.tile.vectors import rotate_down
from openane.isa.config import Config


class ResultRing(Block):
    """Hold the cores' results while the planar engine fetches its other source for them.

    The cores finish tile by tile, so their spans become the planar engine's work, in that order.
    One span a cycle.

    Parameters
    ----------
    config
        Gives the results in a span.

    Members
    -------
    task
        The planar engine's.
    results
        From the cores.
    work
        Each span, a cycle later.
    rows
        Its values, from slot 0 on.
    busy
        Some span has been taken and is not yet work.
    """

    def __init__(self, config: Config) -> None:
        self.width = config.result_width
        super().__init__(
            {
                "task": In(TaskWires),
                "results": In(results(self.width)),
                "work": Out(stream.Signature(Work)),
                "rows": Out(stream.Signature(16 * self.width)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task, span = self.task, self.results.p.span
        m.submodules.ring = ring = Queue(16 * self.width, SPANS_AHEAD)
        connect(m, ring.o, flipped(self.rows))

        layout = data.StructLayout({"work": Work, "values": 16 * self.width})
        aligned = Signal(layout)
        taken = stream.Signature(layout).create()
        m.d.comb += [
            aligned.work.span.eq(span),
            aligned.work.span.slot.eq(0),
            # A plane's last tile is its bottom right one.
            aligned.work.ends_plane.eq(
                (span.x + span.count == task.win) & (span.y + 1 == task.hin)
            ),
            aligned.values.eq(rotate_down(self.results.p.values, span.slot[: log2(self.width)])),
        ]
        Pipeline(m, self.results, taken).finish(aligned)
        fork(m, "taken", taken, [self.work, ring.i])
        m.d.comb += [self.work.payload.eq(taken.p.work), ring.i.payload.eq(taken.p.values)]
        m.d.comb += self.busy.eq(taken.valid)
        return m
