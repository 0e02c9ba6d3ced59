"""Max pooling, in front of the planar engine's element-wise steps."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.lib import fp16
from openane.hdl.lib.bits import larger
from openane.hdl.lib.block import Block
from openane.hdl.lib.loops import nested_loops
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import named, without_reset
from openane.hdl.lib.streams import fires, has_room
from openane.hdl.tile.rows import clipped_span
from openane.hdl.tile.spans import SLOT_BITS, source
from openane.hdl.tile.vectors import values
from openane.isa.config import Config


class Pooler(Block):
    """A source whose every element is the largest under a window of another.

    A span takes `kh` rows, and each row `kw / planar_pool_taps` cycles, rounded up.

    Parameters
    ----------
    config
        Gives the outputs in a span, and the columns of their windows in a cycle.

    Members
    -------
    task
        Gives the window, the strides and the padding.
    pooled
        Spans of outputs in, and their rows out. A span's inputs must fit in one row.
    source
        Reads the rows under the windows.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        rows = source(config)
        super().__init__({"task": In(TaskWires), "pooled": In(rows), "source": Out(rows)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._request(m)
        self._compare(m)
        return m

    def _request(self, m: Module) -> None:
        task, wanted = self.task, self.pooled.spans
        rows = stream.Signature(0).create()
        asked_row = Signal(shapes.KERNEL_HEIGHT)
        (is_last,) = nested_loops(m, fires(rows), (asked_row, 1, task.kh))
        m.d.comb += [rows.valid.eq(wanted.valid), wanted.ready.eq(rows.ready & is_last)]
        p = Pipeline(m, rows, self.source.spans)
        group, channel, y, left, length = p.cut(
            group=wanted.p.group,
            channel=wanted.p.channel,
            y=(wanted.p.y << task.sy[1]) + asked_row - task.py,
            left=(wanted.p.x << task.sx[1]) - task.px,
            length=((wanted.p.count - 1)[:SLOT_BITS] << task.sx[1]) + task.kw,
        )
        p.finish(clipped_span(m, (task.hin, task.win), (group, channel), y, left, length))

    def _compare(self, m: Module) -> None:
        """The row moves down past the lanes, so that each tap is always in the same slots."""
        task, rows, pooled = self.task, self.source.rows, self.pooled.rows
        taps, slots = self.config.planar_pool_taps, self.config.row_values
        line = Signal(16 * slots, reset_less=True)
        has_line = Signal()
        column = Signal(shapes.KERNEL_COLUMN)
        row = Signal(shapes.KERNEL_HEIGHT)
        has_best = Signal()
        is_first = Signal(init=1)
        is_last = Signal(reset_less=True)

        advance = named(m, "compares", ~(has_best & is_last) | has_room(pooled))
        step = named(m, "step", has_line & advance)
        ends = nested_loops(m, step, (column, taps, task.kw), (row, 1, task.kh))
        m.d.comb += rows.ready.eq(~has_line | (step & ends[0]))
        with m.If(rows.ready):
            m.d.sync += has_line.eq(rows.valid)
        with m.If(named(m, "moves", step | fires(rows))):
            ranks = Cat(map(fp16.ordered, values(rows.payload)[:slots]))
            m.d.sync += line.eq(Mux(rows.ready, ranks, line[16 * taps :]))

        with m.If(advance):
            m.d.sync += has_best.eq(has_line)
        with m.If(pooled.ready):
            m.d.sync += pooled.valid.eq(0)
        with m.If(step):
            m.d.sync += is_last.eq(ends[1])
        keeps = named(m, "keeps", has_best & advance)
        gives = named(m, "gives", keeps & is_last)
        with m.If(keeps):
            m.d.sync += is_first.eq(is_last)
        with m.If(gives):
            m.d.sync += pooled.valid.eq(1)

        in_window = named(m, "in_window", Cat(column + tap < task.kw for tap in range(taps)))
        for lane in range(self.config.planar_pool_lanes):
            best, largest = (
                Signal(16, name=f"{n}{lane}", reset_less=True) for n in ("best", "top")
            )
            with m.If(step):
                m.d.sync += best.eq(self._best(m, lane, values(line), in_window))
            grown = named(m, f"grown{lane}", Mux(is_first | (best > largest), best, largest))
            with m.If(keeps):
                m.d.sync += largest.eq(grown)
            with m.If(gives):
                output = without_reset(pooled.payload).word_select(lane, 16)
                m.d.sync += output.eq(fp16.from_ordered(grown))

    def _best(self, m: Module, lane: int, line: list[Value], in_window: Signal) -> Value:
        """The largest rank among one lane's taps of this cycle. A lane past the row is not used."""
        level = []
        for tap in range(len(in_window)):
            near, far = (line[min(stride * lane + tap, len(line) - 1)] for stride in (1, 2))
            rank = Mux(self.task.sx[1], far, near)
            level.append(
                named(m, f"tap{lane}_{tap}", Mux(in_window[tap], rank, 0) if tap else rank)
            )
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=True)
            level = [named(m, f"larger{lane}", larger(a, b)) for a, b in pairs]
        return level[0]
