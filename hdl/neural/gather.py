"""Takes the sums that the readout names from the cores, without ever making a core wait."""

from itertools import pairwise
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out, connect, flipped

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.lib import fp16
from openane.hdl.lib.bits import select
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import low_bits, queue_for
from openane.hdl.lib.loops import tally
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import fires, never_refuses
from openane.hdl.neural.accumulator import TOTAL
from openane.hdl.neural.plan import Plan
from openane.hdl.neural.readout import Reading
from openane.hdl.neural.scaler import Factor, multiply_scales
from openane.hdl.neural.timeline import Timeline
from openane.hdl.tile.vectors import run_mask
from openane.isa.config import LANE_ROWS, Config

CREDITS = 16
"""Readings that may be under way: more than the cycles that one takes to become `sums`."""


def sums(width: int) -> stream.Signature:
    """A span's totals, which of them are `used`, their factor, and the core that they are from."""
    totals = data.ArrayLayout(TOTAL, width)
    layout = {"totals": totals, "factor": Factor, "used": width, "core": shapes.CORE}
    return stream.Signature(data.StructLayout(layout))


class Gather(Block):
    """Take a reading only when its sums will have room, and fetch them a fixed time later.

    That time is the one from a job's last step to the capture of its sums, so steps and readings
    that are in order when they are issued stay in order.

    Parameters
    ----------
    config
        Gives the cores, the results in a span, and the stages of a step.

    Members
    -------
    task, plan
        Give the scales, and whether the sums are the cores' or the pool's.
    readings
        One a cycle.
    scales
        Each core's, for the job that is being read.
    pool_read, pool_row, pooled
        Read the pool, and from the next cycle its values.
    core_reads, core_rows, totals
        Likewise for each core.
    sums
        One for each reading, in order.
    """

    def __init__(self, config: Config) -> None:
        self.config, width = config, config.result_width
        super().__init__(
            {
                "task": In(TaskWires),
                "plan": In(Plan),
                "readings": In(stream.Signature(Reading)),
                "scales": In(16 * LANE_ROWS).array(config.cores),
                "pool_read": Out(1),
                "pool_row": Out(range(LANE_ROWS)),
                "pooled": In(16).array(width),
                "core_reads": Out(config.cores),
                "core_rows": Out(range(LANE_ROWS)).array(width // config.row_lanes),
                "totals": In(TOTAL).array(config.cores, width),
                "sums": Out(sums(width)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, convolves, timeline = self.config, self.plan.convolves, Timeline.of(self.config)
        kept = low_bits(self.sums.p.shape(), core=shapes.KeptBits.of(config).core)
        m.submodules.queue = queue = queue_for(config, self.sums.p.shape(), CREDITS, kept)
        connect(m, queue.o, flipped(self.sums))
        never_refuses(m, queue.i, "the queue of gathered sums")
        under_way = Signal(range(CREDITS + 1))
        tally(m, under_way, fires(self.readings), fires(self.sums))
        m.d.comb += self.readings.ready.eq(~under_way[-1])

        valid, due = self._delayed(m, timeline)
        early, late = timeline.multiply, timeline.capture
        m.d.comb += [
            self.pool_read.eq(valid[early] & ~convolves),
            self.pool_row.eq(due[early].row >> int(config.wide_paths)),
            self.core_reads.eq((valid[late] & convolves) << due[late].core),
        ]
        for part, row in enumerate(self.core_rows):
            m.d.comb += row.eq(due[late].row | part << self.plan.channel_bits)

        arrives = named(m, "arrives", Mux(convolves, valid[late + 1], valid[early + 1]))
        arrived = Signal.like(due[0])
        gathered = Signal(queue.i.p.shape(), reset_less=True)
        m.d.comb += [arrived.eq(Mux(convolves, due[late + 1], due[early + 1]))]
        m.d.sync += queue.i.valid.eq(arrives)
        with m.If(arrives):
            m.d.sync += multiply_scales(gathered.factor, arrived.scale, self.task.post_scale)
            m.d.sync += assign(gathered, used=arrived.used, core=arrived.core)
        totals = []
        for place, pooled in enumerate(self.pooled):
            total = select(m, f"summed{place}", arrived.core, [x[place] for x in self.totals])
            total = Mux(convolves, total, pooled)[: TOTAL.width]
            totals.append(registered(m, f"total{place}", total, arrives))
        m.d.comb += [queue.i.payload.eq(gathered), queue.i.p.totals.eq(Cat(totals))]
        return m

    def _delayed(self, m: Module, timeline: Timeline) -> tuple[Any, list[Any]]:
        """For each cycle since a reading was taken: whether there is one, and what it names."""
        reading, width = self.readings.p, self.config.result_width
        layout = {"core": shapes.CORE, "row": range(LANE_ROWS), "used": width, "scale": 16}
        due = [
            Signal(data.StructLayout(layout), name=f"due{age}", reset_less=True)
            for age in range(timeline.capture + 2)
        ]
        moving = Signal(len(due) - 1)
        valid = named(m, "valid", Cat(fires(self.readings), moving))
        m.d.sync += moving.eq(valid)
        used = run_mask(reading.span.slot, reading.span.count, width)
        m.d.comb += assign(due[0], core=reading.core, row=reading.row, used=used)
        for age, (before, after) in enumerate(pairwise(due)):
            with m.If(valid[age]):
                m.d.sync += after.eq(before)
                if age == timeline.multiply:
                    own = select(m, "scales", before.core, self.scales).word_select(before.row, 16)
                    m.d.sync += after.scale.eq(Mux(self.task.scale_mode, own, fp16.ONE))
        return valid, due
