"""Names the spans of each finished job, while the lanes work on the next."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.lib.bits import log2, smaller
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import paced
from openane.hdl.lib.loops import reorderable_loops
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import fires
from openane.hdl.neural.jobs import jobs, step_over_cores
from openane.hdl.neural.plan import Plan
from openane.hdl.tile.spans import Span
from openane.isa.config import LANE_ROWS, TILE_WIDTHS, Config

_JOB_PARTS = (
    "group", "y", "x", "height", "width", "core", "channel", "lanes", "long_cores", "channels",
    "short_channels", "reach",
)  # fmt: skip
Reading = data.StructLayout({"span": Span, "core": shapes.CORE, "row": range(LANE_ROWS)})
"""The results that make up a span are in this row of lanes of this core.

With wide paths, the second half of them is in the next row that has the same channel.
"""


class Readout(Block):
    """After each `capture`, name the spans of the oldest job, one a cycle, and stay `busy`.

    It runs as far ahead of the sums as the steps do; `Gather` makes up the delay.

    Parameters
    ----------
    config
        Gives the results in a span.

    Members
    -------
    task, plan
        What is running, and how the positions lie over the lanes.
    jobs
        In the order in which the lanes finish them.
    capture
        The oldest job's last step is issued. It must be low while `busy` is high, but with
        `ends_job`.
    busy
        From the cycle after `capture` until the last span has left.
    ends_job
        The last span leaves in this cycle.
    readings
        The spans, and where their sums are. With `ox` 2, a span has every second column.
    """

    task: In(TaskWires)
    plan: In(Plan)
    jobs: In(jobs(*_JOB_PARTS))
    capture: In(1)
    busy: Out(1)
    ends_job: Out(1)
    readings: Out(stream.Signature(Reading))

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        queued = paced(m, self.config, "job", self.jobs)
        job, plan, reading = queued.p, self.plan, self.readings.p
        width, step = self.config.result_width, fires(self.readings)
        widths = shapes.KeptBits.of(self.config)
        x = Signal(range(self.config.flat_positions))
        y = Signal(range(self.config.tile_rows))
        channel = Signal(range(LANE_ROWS))
        along = Signal(widths.core_start)
        core = Signal(widths.core)
        number = named(m, "number", job.core | core)
        distance, rest_idle = step_over_cores(plan, job, number)
        channels = Mux(number >= job.long_cores, job.short_channels, job.channels)
        span_ends, channel_ends, is_last = reorderable_loops(
            m,
            step,
            [(x, width, job.width), (y, 1, job.height)],
            [
                (channel, 1, channels, job.reach - along),
                (along, distance, Mux(rest_idle, 0, job.reach)),
            ],
            plan.channels_first,
        )
        with m.If(step & channel_ends[0] & (span_ends[-1] | plan.channels_first)):
            m.d.sync += core.eq(Mux(channel_ends[1], 0, core + 1))
        m.d.comb += [
            self.readings.valid.eq(self.busy & queued.valid),
            queued.ready.eq(self.ends_job),
        ]
        m.d.comb += self.ends_job.eq(step & is_last)
        m.d.sync += self.busy.eq(self.capture | (self.busy & ~self.ends_job))

        phased = named(m, "phased", job.channel + along + channel)
        across, down = self.task.ox[1], self.task.oy[1]
        row_phase = Mux(across, phased[1], phased[0])
        position = named(m, "position", (y.shift_left(log2(TILE_WIDTHS[0])) << plan.layout) | x)
        first_row = position[log2(width) :] << int(self.config.wide_paths) << plan.channel_bits
        m.d.comb += [
            reading.core.eq(number),
            reading.row.eq(first_row | channel),
            *assign(reading.span, group=job.group, channel=phased >> plan.phases_log2),
            reading.span.y.eq(Mux(down, Cat(row_phase, job.y + y), job.y + y)),
            reading.span.x.eq(Mux(across, Cat(phased[0], job.x + x), job.x + x)),
            reading.span.slot.eq(Cat(position[: log2(width)])),
            reading.span.count.eq(smaller(job.width - x, width) if width > 1 else 1),
        ]
        return m
