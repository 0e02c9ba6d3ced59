"""Asks for the input rows that each job needs, in the order in which its taps use them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.lib.bits import larger, log2, smaller
from openane.hdl.lib.block import Block
from openane.hdl.lib.loops import nested_loops
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import fires
from openane.hdl.neural.jobs import jobs, step_over_cores, summed_in
from openane.hdl.neural.plan import Plan, staged_rows, taps_in_phase
from openane.hdl.tile.rows import clipped_span
from openane.hdl.tile.spans import SLOT_BITS, Span, Spans
from openane.isa.config import Config

_JOB_PARTS = (
    "group", "channel", "y", "x", "height", "width", "first_summed", "summed",
    "core", "lanes", "long_cores", "short_channels", "reach",
)  # fmt: skip


class _Row(data.Struct):
    """The part inside the source, and the columns before and after it that replicate an edge."""

    span: Span
    before: SLOT_BITS + 1
    after: SLOT_BITS + 1
    length: SLOT_BITS + 1


class WindowLoader(Block):
    """One span a cycle. A window is the rows under a tile, for one channel and one row phase.

    A row in the padding is an empty span, and padding at the sides is left out of the span.
    To replicate the edges, a row has one more span for each side that it crosses. A flat tile's
    window is one run, cut into rows. With clusters, each row is asked for once for each cluster.
    Where channels are packed, a span runs on through several.

    Parameters
    ----------
    config
        Says whether there are flat tiles, clusters and parked sums.

    Members
    -------
    task, plan
        What is running.
    jobs
        Each is taken with its last row.
    spans
        Through a pipeline of two stages.
    """

    task: In(TaskWires)
    plan: In(Plan)
    jobs: In(jobs(*_JOB_PARTS))
    spans: Out(Spans)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task, plan, job, config = self.task, self.plan, self.jobs.p, self.config
        rows = stream.Signature(0).create()
        row = Signal(shapes.KERNEL_HEIGHT.width + 1)
        phase = Signal(1)
        summed = Signal(shapes.CHANNEL)
        height = job.height - 1 + taps_in_phase(m, "rows", plan.window_rows, task.sy, phase)
        y = ((job.y + row) << task.sy[1]) + phase - task.py
        left = (job.x << task.sx[1]) - task.px
        length = ((job.width - 1)[:SLOT_BITS] << task.sx[1]) + plan.window_columns
        if config.flat_tiles:
            run = named(m, "run", job.width + plan.halo)
            before = row.shift_left(log2(config.staged_values))
            flat = staged_rows(config, run), 0, job.x - plan.lead + before
            height, y, left = (
                Mux(plan.is_flat, *x) for x in zip(flat, (height, y, left), strict=True)
            )
            rest = smaller((run - before).as_unsigned(), config.staged_values)
            length = Mux(plan.is_flat, rest, length)[: SLOT_BITS + 1]
        packed: Any = 1
        if config.packs_channels:
            packed = named(m, "packed", (1 << plan.packed_log2)[:SLOT_BITS])
            present = smaller(packed, (summed_in(config, plan, job) - summed)[: len(summed)])
            before_last = (present - 1)[:SLOT_BITS] * config.staged_values >> plan.packed_log2
            left = Mux(plan.packed_log2, 0, left)
            length = Mux(plan.packed_log2, before_last + task.win, length)[: SLOT_BITS + 1]
        along, ends_row = self._over_clusters(m, fires(rows))
        ends = nested_loops(
            m,
            fires(rows) & ends_row,
            (row, 1, height),
            (phase, 1, registered(m, "phases", smaller(task.sy, plan.window_rows))),
            (summed, packed, summed_in(config, plan, job)),
        )
        m.d.comb += rows.valid.eq(self.jobs.valid)
        m.d.comb += self.jobs.ready.eq(rows.ready & ends_row & ends[-1])

        clipped = stream.Signature(_Row).create()
        p = Pipeline(m, rows, clipped)
        own = ((job.channel + along) >> plan.phases_log2) * task.unicast_cin
        first = Mux(task.unicast, own, job.first_summed if config.parking else 0)
        group, channel, y, left, length = p.cut(
            group=job.group,
            channel=(first + summed)[: len(summed)],
            y=y,
            left=left,
            length=Mux(along < job.reach, length, 0) if config.cluster_count > 1 else length,
        )
        y = named(m, "y", Mux(task.replicates, smaller(larger(y, 0), task.hin - 1), y))
        window_row = Signal(_Row)
        size = plan.source_rows, Mux(plan.packed_log2, config.staged_values, plan.source_columns)
        span = clipped_span(m, size, (group, channel), y, left, length)
        m.d.comb += assign(window_row, span=span, length=length)
        with m.If(task.replicates):
            m.d.comb += window_row.before.eq(smaller(larger(-left, 0), length))
            m.d.comb += window_row.after.eq(smaller(larger(left + length - task.win, 0), length))
        p.finish(window_row)
        self._with_edges(m, clipped)
        return m

    def _over_clusters(self, m: Module, step: Any) -> tuple[Any, Any]:
        """How far this cluster's channel is from the job's first, and whether it is the last."""
        if self.config.cluster_count == 1:
            return 0, 1
        cluster = Signal(range(self.config.cluster_count))
        along = Signal(shapes.PASS_CHANNELS)
        (is_last,) = nested_loops(m, step, (cluster, 1, 1 << self.plan.clusters_log2))
        distance, _ = step_over_cores(self.plan, self.jobs.p, self.jobs.p.core | cluster)
        with m.If(step):
            m.d.sync += along.eq(Mux(is_last, 0, along + distance))
        return along, is_last

    def _with_edges(self, m: Module, rows: Any) -> None:
        """Give each row's left edge, inside and right edge, leaving out those that are empty."""
        row, span = rows.p, self.spans.p
        given = Signal(2)
        parts = Cat(row.before != 0, row.span.count != 0, row.after != 0)
        due = named(m, "due", parts & ~Cat(given, 0))
        is_left, is_right = due[0], due == 0b100
        continues = named(m, "continues", Mux(is_left, due[1:] != 0, due[1:].all()))
        m.d.comb += [
            span.eq(row.span),
            span.continues.eq(continues),
            self.spans.valid.eq(rows.valid),
        ]
        m.d.comb += rows.ready.eq(self.spans.ready & ~continues)
        with m.If(is_left):
            m.d.comb += assign(span, x=0, slot=0, count=row.before, repeats=1)
        with m.Elif(is_right):
            m.d.comb += assign(span, x=self.task.win - 1, slot=row.length - row.after)
            m.d.comb += assign(span, count=row.after, repeats=1)
        with m.If(fires(self.spans)):
            m.d.sync += given.eq(Mux(continues, Cat(1, ~is_left), 0))
