"""Turns jobs into steps, each of which gives every lane one product."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.kernel.memory import BEHIND, POINTER_BITS, WORD_BITS, padded, pointer_bits
from openane.hdl.lib.bits import log2, small_product, smaller
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import paced
from openane.hdl.lib.loops import nested_loops
from openane.hdl.lib.signals import assign, named, parts_of, registered
from openane.hdl.lib.streams import decoupled, fires, forward
from openane.hdl.neural.jobs import jobs, summed_in
from openane.hdl.neural.plan import FLAT_WINDOW, Plan, phase_taps_of, staged_rows, taps_in_phase
from openane.hdl.neural.staging import ROW_POINTER_BITS
from openane.hdl.tile.spans import SLOT_BITS
from openane.isa.config import Config
from openane.isa.task import CORES

Step = data.StructLayout(
    {
        "is_scale": 1,  # fetches the channels' scales, and makes no product
        "is_bias": 1,
        "is_resume": 1,  # takes up parked sums, in the bias's place
        "first": 1,  # of a sum
        "last": 1,
        "parks": 1,  # with `last`: the sums are parked, and not read out
        "place": shapes.PARKING_PLACE,
        "working": CORES,
        "address": POINTER_BITS,  # of the first channel's coefficient
        "behind": BEHIND,  # how far before that it is for a short core
        "long_cores": shapes.CORE_COUNT,
        "address_end": POINTER_BITS,
        "keep_values": POINTER_BITS,  # the oldest coefficient that is still needed
        "row": ROW_POINTER_BITS,  # the staged row under the tile's first row
        "row_end": ROW_POINTER_BITS,
        "keep_rows": ROW_POINTER_BITS,
        "column": SLOT_BITS,  # of the first position's input in that row
        "tap_column": shapes.KERNEL_COLUMN,  # for a flat tile: the tap's column in the kernel
        "tile_column": shapes.COLUMN,  # and the first position's in its real row
    }
)
_JOB_PARTS = (
    "x", "height", "width", "column", "lanes", "slots", "gap", "long_cores", "offset", "channels",
    "working", "size", "first_tile", "releases", "ends_pass",
    "summed", "skipped", "skipped_steps", "resumes", "parks", "place",
)  # fmt: skip


class TapSequencer(Block):
    """One step a cycle: the scales if they are new, the bias, then the taps in stream order.

    Weights that only pad the kernel to its stride are stepped over at no cost.

    Parameters
    ----------
    config
        Says whether there are flat tiles and parked sums.

    Members
    -------
    task, plan
        What is running.
    jobs
        A job's first step is on offer three cycles after it is taken, if none is before it.
    steps
        See `Step`.
    keep_values, keep_rows
        What lies before these in KMem and in the staging ring may be overwritten.
    """

    task: In(TaskWires)
    plan: In(Plan)
    jobs: In(jobs(*_JOB_PARTS))
    steps: Out(stream.Signature(Step))
    keep_values: Out(POINTER_BITS)
    keep_rows: Out(ROW_POINTER_BITS)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        phase_taps = registered(m, "phase_taps", phase_taps_of(self.config, self.plan))
        queued = self._with_strides(m, phase_taps)
        task, plan, job = self.task, self.plan, queued.p.job
        scaled = Signal()
        started = Signal()
        resumes, parks = (each & self.config.parking for each in (job.resumes, job.parks))
        is_scale = named(m, "is_scale", task.scale_mode & job.first_tile & ~resumes & ~scaled)
        opens = named(m, "opens", ~is_scale & ~started)
        is_bias = named(m, "is_bias", opens & task.bias_mode & plan.convolves & ~resumes)
        made = stream.Signature(Step).create()
        step = parts_of(m, "made", made.p)
        moves = named(m, "moves", fires(made))
        taps = named(m, "taps", moves & ~is_scale & ~is_bias & ~(opens & resumes))

        column = Signal(shapes.KERNEL_COLUMN)
        row = Signal(shapes.KERNEL_HEIGHT)
        summed = Signal(shapes.KeptBits.of(self.config).channel)
        column_phase = Signal(1)
        row_phase = Signal(1)
        rows = named(m, "rows", taps_in_phase(m, "rows", plan.window_rows, task.sy, row_phase))
        column_phases = registered(m, "column_phases", smaller(task.sx, plan.window_columns))
        ends = nested_loops(
            m,
            taps,
            (column, 1, taps_in_phase(m, "columns", plan.window_columns, task.sx, column_phase)),
            (row, 1, rows),
            (column_phase, 1, column_phases),
            (row_phase, 1, registered(m, "row_phases", smaller(task.sy, plan.window_rows))),
            (summed, 1, summed_in(self.config, plan, job)),
        )
        m.d.comb += [
            queued.ready.eq(taps & ends[-1]),
            made.valid.eq(queued.valid),
            *assign(step, is_scale=is_scale, is_bias=is_bias, is_resume=opens & resumes),
            *assign(step, first=opens, last=queued.ready, parks=parks, place=job.place),
            *assign(step, working=job.working, long_cores=job.long_cores),
            step.column.eq((column << task.sx[1]) | column_phase),
        ]
        with m.If(moves):
            m.d.sync += [scaled.eq(~queued.ready), started.eq(~is_scale & ~queued.ready)]
        oldest_value = self._find_weights(m, step, queued, phase_taps, taps, ends)
        window_start = self._find_inputs(m, step, job, (summed, row, column, rows), taps, ends)
        forward(m, decoupled(m, "step", made), self.steps)
        m.d.comb += [
            self.keep_values.eq(Mux(self.steps.valid, self.steps.p.keep_values, oldest_value)),
            self.keep_rows.eq(Mux(self.steps.valid, self.steps.p.keep_rows, window_start)),
        ]
        return m

    def _find_weights(
        self, m: Module, step: Any, queued: Any, phase_taps: Any, taps: Any, ends: list[Signal]
    ) -> Signal:
        """Give each step its place in KMem. Returns the oldest value that a later step may need."""
        task, plan, job = self.task, self.plan, queued.p.job
        bits = pointer_bits(self.config)
        sizes = (job.slots, queued.p.row_size, queued.p.phase_size)
        offset = self._running_offset(m, "offset", bits, sizes, taps, ends)
        sizes = (1, plan.phase_columns, phase_taps)
        in_block = self._running_offset(m, "in_block", WORD_BITS, sizes, taps, ends)
        if self.config.parking:
            offset, in_block = offset + job.skipped, (in_block + job.skipped_steps)[:WORD_BITS]
        behind = named(m, "behind", self._product(in_block, job.gap)[: BEHIND.width])
        section = padded(job.lanes)
        scales = Mux(task.scale_mode, section, 0)
        weights = scales + Mux(task.bias_mode, section, 0) + offset
        within = Mux(step.is_scale, 0, Mux(step.is_bias, scales, weights))
        pass_start = oldest = Signal(bits)
        address = named(m, "address", (pass_start + within + job.offset)[:bits])
        if self.config.parking:  # then a pass can be partly released between two jobs
            oldest = Signal(POINTER_BITS)
            with m.If(taps):
                m.d.sync += oldest.eq(step.keep_values)
        with m.If(queued.ready & job.ends_pass):
            m.d.sync += [each.eq(pass_start + job.size) for each in (pass_start, oldest)]
        m.d.comb += [
            *assign(step, address=address, behind=behind, address_end=address + job.channels),
            step.keep_values.eq(Mux(job.releases & plan.convolves, address - behind, oldest)),
        ]
        return oldest

    def _find_inputs(
        self, m: Module, step: Any, job: Any, tap: tuple[Any, ...], taps: Any, ends: list[Signal]
    ) -> Signal:
        """Give each step its place in the staging ring. Returns where the window starts there."""
        config, plan, (summed, row, column, rows) = self.config, self.plan, tap
        start = Signal(ROW_POINTER_BITS, name="window_start")
        length = Signal.like(start)
        m.d.comb += assign(step, row=start + row, row_end=start + row + job.height, keep_rows=start)
        m.d.comb += length.eq(rows + job.height - 1)
        is_used_up = ends[2]
        if config.packs_channels:
            others = named(m, "others", ((1 << plan.packed_log2) - 1)[:SLOT_BITS])
            is_used_up &= ((summed & others) == others) | ends[-1]
            with m.If(plan.packed_log2):
                own = (summed & others) * config.staged_values >> plan.packed_log2
                m.d.comb += step.column.eq(own + (job.x << self.task.sx[1]))
        with m.If(taps & is_used_up):
            m.d.sync += start.eq(start + length)
        if not config.flat_tiles:
            return start

        row_start = Signal(FLAT_WINDOW)
        with m.If(taps & ends[0]):
            m.d.sync += row_start.eq(Mux(ends[1], 0, row_start + self.task.win))
        along = named(m, "along", row_start + column)
        m.d.comb += assign(step, tap_column=column, tile_column=job.column)
        with m.If(plan.is_flat):
            bits = log2(config.staged_values)
            m.d.comb += [
                *assign(step, row=start + along[bits:], column=along[:bits]),
                step.row_end.eq(start + staged_rows(config, along + job.width)),
                length.eq(staged_rows(config, job.width + plan.halo)),
            ]
        return start

    def _with_strides(self, m: Module, phase_taps: Any) -> Any:
        """The jobs, with the number of weights in a row and in a stride phase of their kernel."""
        plan, read = self.plan, paced(m, self.config, "read", self.jobs)
        sizes = {"row_size": POINTER_BITS, "phase_size": POINTER_BITS}
        sized = stream.Signature(data.StructLayout({"job": read.p.shape(), **sizes})).create()
        m.d.comb += [
            *assign(sized.p, job=read.payload, phase_size=self._product(phase_taps, read.p.slots)),
            sized.p.row_size.eq(self._product(read.p.slots, plan.phase_columns)),
            sized.valid.eq(read.valid),
            read.ready.eq(sized.ready),
        ]
        return paced(m, self.config, "queued", sized)

    def _product(self, a: Any, b: Any) -> Any:
        return small_product(a, b, in_logic=self.config.compact)

    def _running_offset(
        self, m: Module, name: str, bits: int, sizes: tuple[Any, ...], step: Any, ends: list[Signal]
    ) -> Signal:
        """This tap's place in a kernel, if a tap, a row and a stride phase have these sizes."""
        task, phase = self.task, sizes[-1]
        strides = [*sizes, phase << task.sx[1], phase << task.sx[1] << task.sy[1]]
        offsets = [Signal(bits, name=f"{name}{level}") for level in range(len(ends))]
        following: Any = 0
        for offset, stride, ended in reversed(list(zip(offsets, strides, ends, strict=True))):
            following = Mux(ended, following, (offset + stride)[:bits])
        following = named(m, f"next_{name}", following)
        for offset, inner_ended in zip(offsets, [1, *ends], strict=False):
            with m.If(step & inner_ended):
                m.d.sync += offset.eq(following)
        return offsets[0]
