"""The neural engine: the cores, and everything that feeds and empties them."""

from itertools import pairwise
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out, connect, flipped

from openane.hdl import shapes
from openane.hdl.bus.read_port import bus_reads
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.control.unit_status import Report
from openane.hdl.kernel.loader import KernelLoader
from openane.hdl.kernel.memory import KernelMemory, pointer_bits
from openane.hdl.lib.block import Block
from openane.hdl.lib.loops import has_reached, tally
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import fires
from openane.hdl.neural.clusters import Clusters
from openane.hdl.neural.core import Core
from openane.hdl.neural.edge_mask import EdgeMask
from openane.hdl.neural.finisher import Finisher
from openane.hdl.neural.gather import Gather
from openane.hdl.neural.geometry import Geometry
from openane.hdl.neural.job_generator import JobGenerator
from openane.hdl.neural.jobs import JOBS_AHEAD, JOBS_IN_FLIGHT, distribute
from openane.hdl.neural.lane_staging import LaneStaging
from openane.hdl.neural.pair_loader import PairLoader
from openane.hdl.neural.plan import Surroundings
from openane.hdl.neural.pool import Pool
from openane.hdl.neural.readout import Readout
from openane.hdl.neural.scales import Scales
from openane.hdl.neural.taps import TapSequencer
from openane.hdl.neural.timeline import Timeline
from openane.hdl.neural.window_loader import WindowLoader
from openane.hdl.tile.spans import results, source
from openane.isa.config import Config
from openane.isa.registers import Cause

_EVENTS = ("has_inputs", "is_bias", "is_scale", "is_resume", "first", "last", "parks")
_FOR_EACH_CORE = ("weighs", "floats", "pairs", "adds")
"""A core takes values from KMem, multiplies fp16, multiplies pairs of bytes, accumulates."""


class NeuralEngine(Block):
    """After reset, run one round of a task.

    Coefficient loading, input loading, the lanes and the readout each work through the same jobs
    at their own pace. A step is issued when its coefficients and rows have arrived and, if it ends
    a sum, the sums before it have been named by the readout. From then on it never waits, so no
    stall has to reach the lanes: see `Timeline`.

    Parameters
    ----------
    config
        Passed on to its parts.

    Members
    -------
    task, round
        What to run. Both are steady from the cycle before the reset ends.
    surroundings
        What the other task of a chain and the tensors' layouts allow.
    source
        Input rows.
    memory
        Reads the coefficients.
    results
        Up to `result_width` a cycle.
    report
        What it is doing, and when it is done.
    saturated
        How many saturated sums have just been read.
    cause
        A fault of a coefficient stream or a table, or 0.
    """

    def __init__(self, config: Config) -> None:
        self.config, self.timeline = config, Timeline.of(config)
        super().__init__(
            {
                "task": In(TaskWires),
                "surroundings": In(Surroundings),
                "round": In(shapes.CORE),
                "source": Out(source(config)),
                "memory": Out(bus_reads(config.bus_bits)),
                "results": Out(results(config.result_width)),
                "report": Out(Report),
                "saturated": Out(range(config.result_width + 1)),
                "cause": Out(shapes.CAUSE),
            }
        )
        self.geometry, self.generator = Geometry(config), JobGenerator(config)
        self.kernel, self.kmem = KernelLoader(config), KernelMemory(config)
        loader, staging = (PairLoader, LaneStaging) if config.compact else (WindowLoader, Clusters)
        self.windows, self.taps = loader(config), TapSequencer(config)
        self.clusters, self.scales = staging(config), Scales(config)
        self.cores, self.pool = [Core(config) for _ in range(config.cores)], Pool(config)
        self.readout, self.gather, self.finisher = Readout(config), Gather(config), Finisher(config)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.geometry = self.geometry
        m.submodules.generator = self.generator
        m.submodules.kernel = self.kernel
        m.submodules.kmem = self.kmem
        m.submodules.windows = self.windows
        m.submodules.clusters = self.clusters
        m.submodules.taps = self.taps
        m.submodules.scales = self.scales
        m.submodules.pool = self.pool
        m.submodules.readout = self.readout
        m.submodules.gather = self.gather
        m.submodules.finisher = self.finisher
        planned = (self.generator, self.kernel, self.windows, self.taps, self.readout, self.gather)
        for block in (self.geometry, *planned, self.finisher):
            connect(m, flipped(self.task), block.task)
        for block in planned:
            connect(m, self.geometry.plan, block.plan)
        self._feed(m)
        at, has_weights = self._issue(m)
        self._give_inputs(m, at)
        self._give_weights(m, at, has_weights)
        for index, core in enumerate(self.cores):
            m.submodules[f"core{index}"] = core
            self._run_core(m, index, at)
        self._empty(m)
        return m

    def _feed(self, m: Module) -> None:
        jobs = self.generator.jobs
        sinks = {
            "kernel": (self.kernel.jobs, JOBS_AHEAD, jobs.p.loads),
            "windows": (self.windows.jobs, JOBS_AHEAD, 1),
            "taps": (self.taps.jobs, JOBS_IN_FLIGHT, 1),
            "readout": (self.readout.jobs, JOBS_IN_FLIGHT, ~jobs.p.parks),
        }
        distribute(m, self.config, jobs, sinks)
        connect(m, flipped(self.surroundings), self.geometry.surroundings)
        connect(m, self.kernel.memory, flipped(self.memory))
        connect(m, self.kernel.writes, self.kmem.writes)
        connect(m, self.windows.spans, flipped(self.source.spans))
        connect(m, flipped(self.source.rows), self.clusters.rows)
        m.d.comb += [
            self.generator.round.eq(self.round),
            *assign(self.kernel, round=self.round, keep=self.taps.keep_values),
            self.clusters.keep.eq(self.taps.keep_rows),
            self.cause.eq(Mux(self.finisher.bad_table, Cause.BAD_TABLE, self.kernel.cause)),
        ]

    def _issue(self, m: Module) -> tuple[list[Any], Signal]:
        """Start steps. Returns what the step that was issued so many cycles ago has to do.

        Also returns whether the step on offer needs KMem and has its operands, issued or not.
        """
        steps, step, convolves = self.taps.steps, self.taps.steps.p, self.geometry.plan.convolves
        layout = dict.fromkeys(_EVENTS, 1) | dict.fromkeys(_FOR_EACH_CORE, self.config.cores)
        control = data.StructLayout(layout | {"place": shapes.PARKING_PLACE})
        at = [Signal(control, name=f"at{age}") for age in range(self.timeline.park + 1)]
        m.d.sync += [after.eq(before) for before, after in pairwise(at)]

        is_tap = named(m, "is_tap", ~step.is_scale & ~step.is_bias & ~step.is_resume)
        uses_kmem = named(m, "uses_kmem", (convolves & ~step.is_resume) | step.is_scale)
        written = self.kmem.written[: pointer_bits(self.config)]
        has_kernel = ~uses_kmem | has_reached(written, step.address_end)
        has_input = ~is_tap | has_reached(self.clusters.written, step.row_end)
        # A compact engine waits a cycle longer, which keeps the readout's loops off this path.
        is_freed = self.readout.ends_job & (not self.config.compact)
        overwrites = step.last & self.readout.busy & ~is_freed
        parking = at[1 : self.timeline.park - self.timeline.multiply + 1]
        is_early = step.is_resume & Cat(x.parks & (x.place == step.place) for x in parking).any()
        if self.config.compact:  # a lean lane clears its sum in a cycle of its own
            is_early = at[1].last & convolves
        may_go = named(m, "may_go", ~overwrites & ~is_early)
        m.d.comb += steps.ready.eq(may_go & has_kernel & has_input)
        issues = named(m, "issues", fires(steps))
        m.d.comb += assign(
            self.report,
            computes=issues,
            lacks_kernel=steps.valid & may_go & ~has_kernel,
            lacks_input=steps.valid & may_go & has_kernel & ~has_input,
        )

        adds = named(m, "adds", Mux(convolves & ~step.is_scale, step.working, 0))
        # In INT8 mode every tap is a step of pairs, but the bias is fp16.
        is_pair = named(m, "is_pair", is_tap & self.task.int8_mode & self.config.int8)
        with m.If(issues):
            m.d.comb += [
                *assign(at[0], has_inputs=is_tap, is_bias=step.is_bias, is_scale=step.is_scale),
                *assign(at[0], is_resume=step.is_resume, first=step.first, last=step.last),
                *assign(at[0], parks=step.last & step.parks, place=step.place),
                *assign(at[0], weighs=Mux(uses_kmem, step.working, 0), adds=adds),
                at[0].floats.eq(Mux(is_pair | step.is_resume, 0, adds)),
                at[0].pairs.eq(Mux(is_pair, adds, 0)),
                self.readout.capture.eq(step.last & ~step.parks),
            ]
        return at, named(m, "has_weights", steps.valid & uses_kmem & has_kernel & has_input)

    def _give_inputs(self, m: Module, at: list[Any]) -> None:
        task, plan, step, clusters = self.task, self.geometry.plan, self.taps.steps.p, self.clusters
        taken, captured = at[self.timeline.load], at[self.timeline.multiply]
        m.d.comb += [
            clusters.clusters_log2.eq(plan.clusters_log2),
            *assign(clusters.strobes, read=at[0].has_inputs, pick=at[1].has_inputs),
            *assign(clusters.strobes, broadcast=at[2].floats.any()),
            *assign(clusters.strobes, broadcast_pairs=at[2].pairs.any()),
            *assign(clusters.tap, layout=plan.layout, channel_bits=plan.channel_bits),
            *assign(clusters.tap, stride=task.sx, zero=task.source1_zero, width=plan.window_width),
            *assign(clusters.tap, row=step.row, column=step.column, ones=at[2].is_bias),
            *assign(self.pool, take=taken.has_inputs & ~plan.convolves, first=taken.first),
            self.pool.capture.eq(captured.last & ~plan.convolves),
            *(x.eq(y) for x, y in zip(self.pool.inputs, clusters.positions, strict=True)),
        ]
        if self.config.flat_tiles:
            m.submodules.edges = edges = EdgeMask(self.config.flat_positions)
            is_needed = registered(m, "masks_edges", plan.wraps & (task.kw != 1))
            m.d.comb += [
                *assign(edges, width=task.win, padding=task.px),
                edges.prepare.eq(plan.ready & ~registered(m, "was_ready", plan.ready)),
                *assign(edges, tile_column=step.tile_column, tap_column=step.tap_column),
                *assign(edges, locate=at[0].has_inputs & is_needed),
                *assign(edges, spread=at[1].has_inputs & is_needed),
                clusters.tap.outside.eq(Mux(is_needed, edges.outside, 0)),
            ]

    def _give_weights(self, m: Module, at: list[Any], has_weights: Signal) -> None:
        timeline, step, scales = self.timeline, self.taps.steps.p, self.scales
        place = {"address": step.address, "behind": step.behind, "long_cores": step.long_cores}
        reads = has_weights  # a read too many is harmless, and keeps the readout off this long path
        if timeline.read_weights:
            reads = at[timeline.read_weights].weighs.any()
            place = {name: registered(m, f"issued_{name}", x) for name, x in place.items()}
        picked, loaded, used = (at[timeline.pick_weights + age] for age in range(3))
        m.d.comb += [
            *assign(self.kmem, read=reads, **place),
            *assign(self.kmem, pick=picked.weighs, channel_bits=self.geometry.plan.channel_bits),
            *assign(scales, load=loaded.is_scale, capture=used.last),
            *assign(scales, park=used.parks, park_place=used.place, resume=loaded.is_resume),
            *assign(scales, fetch=picked.is_resume, fetch_place=picked.place),
        ]
        for core, own, weights in zip(self.cores, scales.weights, self.kmem.weights, strict=True):
            for ports in (core.weights, own):
                m.d.comb += [port.eq(each) for port, each in zip(ports, weights, strict=True)]

    def _run_core(self, m: Module, index: int, at: list[Any]) -> None:
        core = self.cores[index]
        load, multiply, align, add, capture, park = at[self.timeline.load :]
        connect(m, self.clusters.inputs[index % self.config.cluster_count], core.inputs)
        m.d.comb += [
            core.load.eq(load.floats[index]),
            *assign(core.strobes, multiply=multiply.floats[index], align=align.floats[index]),
            *assign(core.strobes, add=add.adds[index], first=add.first),
            core.strobes.capture.eq(capture.adds[index] & capture.last),
            *assign(core.parking, park=park.parks, park_place=park.place, resume=align.is_resume),
            *assign(core.parking, fetch=multiply.is_resume, fetch_place=multiply.place),
        ]
        if self.config.int8:
            m.d.comb += [
                *assign(core, load_pairs=load.pairs[index], zero=self.task.kernel_zero),
                *assign(
                    core.pair_strobes, multiply=multiply.pairs[index], align=align.pairs[index]
                ),
            ]

    def _empty(self, m: Module) -> None:
        finisher, gather, readings = self.finisher, self.gather, self.readout.readings
        connect(m, finisher.table_lookup, self.kernel.table_lookup)
        connect(m, gather.sums, finisher.sums)
        connect(m, finisher.results, flipped(self.results))
        m.d.comb += [
            readings.ready.eq(gather.readings.ready & finisher.spans.ready),
            *assign(gather.readings, valid=fires(readings), payload=readings.payload),
            *assign(finisher.spans, valid=fires(readings), payload=readings.p.span),
            *assign(self.pool, read=gather.pool_read, row=gather.pool_row),
        ]
        pairs = list(zip(gather.pooled, self.pool.totals, strict=True))
        pairs += zip(gather.scales, self.scales.held, strict=True)
        pairs += zip(finisher.tables, self.kernel.tables, strict=True)
        for index, core in enumerate(self.cores):
            pairs += [(core.read, gather.core_reads[index])]
            pairs += zip(core.rows, gather.core_rows, strict=True)
            pairs += zip(gather.totals[index], core.totals, strict=True)
        jobs = self.generator.jobs
        unread = Signal(range(JOBS_IN_FLIGHT + 4))
        tally(m, unread, fires(jobs) & ~jobs.p.parks, self.readout.ends_job)
        has_work = (unread != 0) | finisher.busy | self.kernel.busy
        m.d.comb += [
            *(port.eq(value) for port, value in pairs),
            finisher.tables_ready.eq(self.kernel.tables_ready),
            finisher.tables_differ.eq(self.kernel.tables_differ),
            self.saturated.eq(finisher.saturated),
            self.report.done.eq(self.generator.done & ~has_work),
            self.report.progress.eq(self.kernel.progress | fires(self.source.rows)),
        ]
