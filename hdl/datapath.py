"""Everything that works on one phase of a task, and is reset between phases."""

from typing import Any

from amaranth import Cat, Module, ResetInserter, Signal
from amaranth.lib.wiring import In, Out, connect, flipped

from openane.hdl.bus.read_port import bus_reads
from openane.hdl.bus.write_port import bus_writes
from openane.hdl.chain.feeder import RowFeeder
from openane.hdl.chain.ring import ResultRing
from openane.hdl.control.counter_log import Increments
from openane.hdl.control.sequencer import Phase
from openane.hdl.control.task_wires import UnitTasks
from openane.hdl.kernel.l2_path import L2Path
from openane.hdl.lib import fp16
from openane.hdl.lib.bits import count_ones
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import fires, forward
from openane.hdl.neural.engine import NeuralEngine
from openane.hdl.planar.engine import PlanarEngine
from openane.hdl.planar.serial_engine import SerialPlanarEngine
from openane.hdl.tile.aim import Aim
from openane.hdl.tile.destination_dma import DestinationDma
from openane.hdl.tile.l2 import L2
from openane.hdl.tile.l2_copier import L2Copier
from openane.hdl.tile.lookup import Lookup
from openane.hdl.tile.source_dma import SourceDma
from openane.hdl.tile.spans import join
from openane.hdl.tile.vectors import run_mask, values
from openane.hdl.tile.views import fill_of
from openane.isa import rules
from openane.isa.config import Config
from openane.isa.registers import Cause
from openane.isa.task import Place


class Datapath(Block):
    """Put the L2 copier, the neural engine, the planar engine or a chain between the tile DMAs.

    A phase lasts from `phase.running` to `phase.done`. Only L2 keeps its contents in between.

    Parameters
    ----------
    config
        Passed on to its parts.

    Members
    -------
    tasks, phase
        What to do. Both are steady from the cycle before the phase runs.
    kernel_reads, source_reads
        Reads from memory: of coefficients, and of each source.
    writes
        Writes of the result to memory.
    increments
        The counters that it knows about.
    progress
        Something moved in this cycle.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "tasks": In(UnitTasks),
                "phase": In(Phase),
                "kernel_reads": Out(bus_reads(config.bus_bits)),
                "source_reads": Out(bus_reads(config.bus_bits)).array(2),
                "writes": Out(bus_writes(config.bus_bits)),
                "increments": Out(Increments),
                "progress": Out(1),
            }
        )
        # Only the cores need rows as wide as a window, and they have one source.
        self.sources = [SourceDma(config, n) for n in (config.row_values, config.tile_values)]
        self.l2 = L2(config)
        self.destination = DestinationDma(config)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, phase = self.config, self.phase
        copier, neural = L2Copier(config), NeuralEngine(config)
        planar = (SerialPlanarEngine if config.serial_planar else PlanarEngine)(config)
        connect(m, flipped(self.tasks.neural), neural.task)
        connect(m, flipped(self.tasks.planar), planar.task)
        self._move_tensors(m)
        aim = Aim(m, config, self.tasks, phase, self.sources, self.destination)
        aim.set_views(copier)
        if config.corner_turn:
            aim.choose_order(copier, neural, planar)
        if config.flat_tiles:
            m.d.comb += neural.surroundings.rows_adjoin.eq(aim.rows_adjoin())
        on_cores, off_cores = ~phase.keeping & phase.on_cores, ~phase.keeping & ~phase.on_cores
        in_chain = ~phase.keeping & phase.chained
        if config.lookups:
            looks_up = off_cores & rules.looking_up(self.tasks.planar)
            off_cores &= ~looks_up
            self._look_up(m, looks_up)
        self._add_unit(m, "l2_copier", copier, phase.keeping)
        self._add_unit(m, "neural", neural, on_cores | in_chain)
        self._add_unit(m, "planar", planar, off_cores | in_chain)
        self._offer_rows(m, [copier.source, neural.source, planar.sources[0]], self.sources[0])
        self._offer_rows(m, [planar.sources[1]], self.sources[1])
        alone = {
            "copying": (phase.keeping, copier, [copier.source]),
            "on_cores": (on_cores & ~in_chain, neural, [neural.source]),
            "planar_alone": (off_cores & ~in_chain, planar, planar.sources),
        }
        for name, (condition, unit, ports) in alone.items():
            with m.If(registered(m, name, condition)):
                for port, dma in zip(ports, self.sources, strict=False):
                    self._ask(m, port, dma)
                self._deliver(m, unit, unit)
        if config.chains:
            self._chain_to_planar(m, neural, planar, in_chain & ~phase.on_cores)
            self._chain_to_cores(m, neural, planar, in_chain & phase.on_cores)
        self._fetch_kernels(m, neural.memory)
        m.d.comb += [
            neural.round.eq(phase.round),
            self.increments.saturated.eq(neural.saturated),
            phase.cause.eq(neural.cause),
        ]
        with m.If(Cat(each.outside_l2 for each in (*self.sources, self.destination)).any()):
            m.d.comb += phase.cause.eq(Cause.L2_RANGE)
        with m.If(Cat(each.memory.arrives & each.memory.error for each in self.sources).any()):
            m.d.comb += phase.cause.eq(Cause.BUS_READ)
        self._count_infinities(m)
        return m

    def _move_tensors(self, m: Module) -> None:
        phase, destination = self.phase, self.destination
        in_reset = ResetInserter(named(m, "rests", ~phase.running))
        m.submodules.l2 = l2 = self.l2
        m.submodules.destination = in_reset(destination)
        connect(m, destination.l2, l2.writes)
        connect(m, destination.memory, flipped(self.writes))
        m.submodules.source1, m.submodules.source2 = map(in_reset, self.sources)
        for source, port, memory in zip(self.sources, l2.readers, self.source_reads, strict=True):
            connect(m, source.l2, port)
            connect(m, source.memory, flipped(memory))

    def _fetch_kernels(self, m: Module, reader: Any) -> None:
        """Join kernel DMA to the bus, or to the port of L2 that the cores leave unused."""
        connect(m, reader, flipped(self.kernel_reads))
        asks = named(m, "asks_for_kernels", reader.requests.valid & self.phase.running)
        m.d.comb += self.kernel_reads.requests.valid.eq(asks)
        if not self.config.l2_kernels:
            return
        path, port = L2Path(self.config), self.l2.readers[1]
        m.submodules.l2_path = ResetInserter(named(m, "l2_path_rests", ~self.phase.running))(path)
        m.d.comb += [
            path.beats.requests.payload.eq(reader.requests.payload),
            path.l2.data.eq(port.data),
        ]
        with m.If(self.phase.on_cores & self.tasks.neural.kernel_place):
            forward(m, path.l2.requests, port.requests)
            m.d.comb += [
                self.kernel_reads.requests.valid.eq(0),
                self.sources[1].l2.arrives.eq(0),
                path.beats.requests.valid.eq(asks),
                reader.requests.ready.eq(path.beats.requests.ready),
                *assign(
                    reader, arrives=path.beats.arrives, data=path.beats.data, error=path.beats.error
                ),
            ]

    def _add_unit(self, m: Module, name: str, unit: Block, chosen: Any) -> None:
        """`unit` runs in the phases that it is `chosen` for, and else is in reset."""
        runs = self.phase.running & registered(m, f"{name}_chosen", chosen)
        m.submodules[name] = ResetInserter(named(m, f"{name}_rests", ~runs))(unit)

    def _offer_rows(self, m: Module, ports: list[Any], dma: SourceDma) -> None:
        """Rows are wide, so they go to every unit, and only their handshakes are switched."""
        m.d.comb += [port.rows.payload.eq(dma.source.rows.payload) for port in ports]

    def _ask(self, m: Module, port: Any, dma: SourceDma) -> None:
        forward(m, port.spans, dma.source.spans)
        rows = dma.source.rows
        m.d.comb += [port.rows.valid.eq(rows.valid), rows.ready.eq(port.rows.ready)]

    def _deliver(self, m: Module, last: Block, counted: Block) -> None:
        """Store the results of the unit `last`, and explain the cycles by the unit `counted`."""
        results, report = self.destination.results, counted.report
        m.d.comb += [
            *assign(results.p, span=last.results.p.span, values=last.results.p.values),
            results.valid.eq(last.results.valid),
            last.results.ready.eq(results.ready),
        ]
        moves = Cat(report.computes, report.progress, last.report.computes, fires(results))
        with m.If(self.phase.running):
            m.d.comb += [
                self.phase.done.eq(last.report.done & ~self.destination.busy),
                self.progress.eq(moves.any()),
                self.increments.compute_cycles.eq(report.computes),
                self.increments.kernel_stalls.eq(report.lacks_kernel),
                self.increments.input_stalls.eq(report.lacks_input),
            ]

    def _look_up(self, m: Module, chosen: Any) -> None:
        lookup = Lookup(self.config)
        connect(m, flipped(self.tasks.planar), lookup.task)
        self._add_unit(m, "lookup", lookup, chosen)
        for port, dma in zip(lookup.sources, self.sources, strict=True):
            self._offer_rows(m, [port], dma)
        with m.If(self.phase.preparing & chosen):
            m.d.sync += self.sources[0].fill.eq(fp16.INFINITY)
        with m.If(registered(m, "looking_up", chosen)):
            for port, dma in zip(lookup.sources, self.sources, strict=True):
                self._ask(m, port, dma)
            self._deliver(m, lookup, lookup)

    def _chain_to_planar(self, m: Module, neural: Block, planar: Block, chosen: Any) -> None:
        ring, task = ResultRing(self.config), self.tasks.planar
        self._add_unit(m, "ring", ring, chosen)
        connect(m, flipped(task), ring.task)
        m.d.comb += neural.surroundings.by_plane.eq(chosen & rules.reducing(task))
        with m.If(registered(m, "to_planar", chosen)):
            self._ask(m, neural.source, self.sources[0])
            forward(m, neural.results, ring.results)
            forward(m, ring.work, planar.work)
            m.d.comb += assign(planar, chained=1, work_ends=neural.report.done & ~ring.busy)
            with m.If(task.source1_place == Place.CHAIN):
                self._from_ring(m, ring, *planar.sources)
            with m.Else():
                self._from_ring(m, ring, *reversed(planar.sources))
            self._deliver(m, planar, neural)

    def _from_ring(self, m: Module, ring: ResultRing, chained: Any, other: Any) -> None:
        """The ring's rows come in the order of the work, so nobody need ask for them."""
        forward(m, ring.rows, chained.rows)
        m.d.comb += chained.spans.ready.eq(1)
        join(m, other, self.sources[1].source)

    def _chain_to_cores(self, m: Module, neural: Block, planar: Block, chosen: Any) -> None:
        feeder = RowFeeder(self.config)
        self._add_unit(m, "feeder", feeder, chosen)
        m.d.comb += assign(feeder, fill=fill_of(self.tasks.neural), span_limit=planar.span_limit)
        with m.If(registered(m, "to_cores", chosen)):
            for port, dma in zip(planar.sources, self.sources, strict=True):
                self._ask(m, port, dma)
            forward(m, feeder.work, planar.work)
            forward(m, planar.results, feeder.results)
            join(m, neural.source, feeder.source)
            m.d.comb += planar.chained.eq(1)
            self._deliver(m, neural, neural)
            with m.If(planar.report.computes | planar.report.progress):
                m.d.comb += self.progress.eq(1)

    def _count_infinities(self, m: Module) -> None:
        results, width = self.destination.results, self.config.result_width
        copies = self.phase.keeping
        if self.config.lookups:
            copies |= ~self.phase.on_cores & rules.looking_up(self.tasks.planar)
        counts = named(m, "counts", fires(results) & ~copies)
        flags = Cat(each[:15] == fp16.INFINITY for each in values(results.p.values)[:width])
        flags = registered(m, "counted_flags", flags, counts)
        slot = registered(m, "counted_slot", results.p.span.slot, counts)
        count = registered(m, "counted_count", results.p.span.count, counts)
        has_flags = Signal()
        m.d.sync += [has_flags.eq(counts), self.increments.infinite.eq(0)]
        with m.If(has_flags):
            used = run_mask(slot, count, width)
            m.d.sync += self.increments.infinite.eq(count_ones(named(m, "infinite", flags & used)))
