"""From a row of sums to fp16 results: scale, round and activate."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.kernel.table_store import TableLookup
from openane.hdl.lib.bits import count_ones, select
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import queue_for
from openane.hdl.lib.loops import tally
from openane.hdl.lib.pipeline import in_step
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import Queue, decoupled, fires, forward, never_refuses
from openane.hdl.neural.accumulator import saturated
from openane.hdl.neural.gate import Gate, vectors
from openane.hdl.neural.gather import sums
from openane.hdl.neural.lut import Lut
from openane.hdl.neural.offset import Offset
from openane.hdl.neural.scaler import Scaler
from openane.hdl.neural.serial_activation import SerialActivation
from openane.hdl.neural.table import TableWires
from openane.hdl.tile.spans import Span, Spans, results, span_bits
from openane.isa import rules
from openane.isa.config import Config
from openane.isa.table_record import RECORD_HALFWORDS
from openane.isa.task import Nonlinear

SPANS_IN_FLIGHT = 64
COMPACT_SPANS = 128
"""They have so few bits that a shorter queue would be built from logic, and not from block RAM."""


class Finisher(Block):
    """One span a cycle, through as many scalers and activation units as it has results.

    Parameters
    ----------
    config
        Gives the cores, the results in a span, and whether there are gates.

    Members
    -------
    task
        Gives the scales and the activation.
    spans, sums
        Where each vector of sums belongs, and the same cycle or later the sums themselves.
    tables, tables_ready, tables_differ
        Each core's record. Results that need one wait until they are ready. Changing to another
        core's takes four cycles, unless they are known not to differ.
    table_lookup
        In a compact engine, in place of `tables`. See `SerialActivation` for its rate.
    results
        In order.
    saturated
        How many saturated sums have just been read.
    bad_table
        A record in use has a value that is not decoded.
    busy
        Some span's results have not left.
    """

    def __init__(self, config: Config) -> None:
        self.config, width = config, config.result_width
        super().__init__(
            {
                "task": In(TaskWires),
                "spans": In(Spans),
                "sums": In(sums(width)),
                "tables": In(16 * RECORD_HALFWORDS).array(config.cores),
                "tables_ready": In(1),
                "tables_differ": In(1),
                "table_lookup": Out(TableLookup),
                "results": Out(results(width)),
                "saturated": Out(range(width + 1)),
                "busy": Out(1),
                "bad_table": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, results = self.config, self.results
        depth = COMPACT_SPANS if config.compact else SPANS_IN_FLIGHT
        m.submodules.span_queue = spans = queue_for(config, Span, depth, span_bits(config))
        wiring.connect(m, wiring.flipped(self.spans), spans.i)
        rounded, owners = self._scale(m), self._owners(m)
        if config.compact:
            finished = self._activate_serially(m, decoupled(m, "scaled", rounded), owners)
            m.d.comb += self.busy.eq(spans.holds)
        else:
            finished = self._gate(m, decoupled(m, "scaled", self._offset(m, rounded)), owners)
            m.submodules.done = done = Queue(results.p.shape(), 2)
            wiring.connect(m, done.o, wiring.flipped(results))
            pending = Signal(range(SPANS_IN_FLIGHT + 4))
            tally(m, pending, fires(self.spans), fires(results))
            m.d.comb += self.busy.eq(pending != 0)
            results = done.i
        m.d.comb += [
            results.valid.eq(finished.valid),
            finished.ready.eq(results.ready),
            *assign(results.p, span=spans.o.payload, values=finished.payload),
            spans.o.ready.eq(fires(results)),
        ]
        return m

    def _owners(self, m: Module) -> Any:
        """The stream of the cores that the sums are from, for the activation units."""
        if self.config.cores == 1 and self.config.compact:
            return stream.Signature(1).create(path=("owner",))
        core_mask = self.config.cores - 1
        m.submodules.owners = owners = queue_for(self.config, shapes.CORE, 32, core_mask)
        # The queue is longer than the pipelines beside it.
        never_refuses(m, owners.i, "the finisher's queue of cores")
        m.d.comb += assign(owners.i, valid=fires(self.sums), payload=self.sums.p.core)
        return owners.o

    def _gate(self, m: Module, scaled: Any, owners: Any) -> Any:
        """The activation, with the gate around it if there is one."""
        if not self.config.gates:
            return self._activate(m, scaled, owners)
        m.submodules.gate = gate = Gate(self.config.result_width)
        m.d.comb += assign(gate, enabled=self.task.gated, scale=self.task.pre_scale)
        forward(m, scaled, gate.i)
        forward(m, self._activate(m, gate.arguments, owners), gate.gates)
        return gate.o

    def _activate_serially(self, m: Module, values: Any, owners: Any) -> Any:
        m.submodules.activation = unit = SerialActivation()
        wiring.connect(m, unit.table, wiring.flipped(self.table_lookup))
        forward(m, values, unit.i)
        m.d.comb += [
            *assign(unit, mode=self.task.nonlinear, bias=self.task.accumulator_bias),
            *assign(unit, core=owners.payload, tables_ready=self.tables_ready),
            owners.ready.eq(fires(unit.i)),
            self.bad_table.eq(unit.bad_table),
        ]
        return unit.o

    def _scale(self, m: Module) -> Any:
        given, width = self.sums.p, self.config.result_width
        scalers = [Scaler() for _ in range(width)]
        rounded = vectors(width).create()
        bypass = registered(m, "bypass", ~rules.convolving(self.task))
        in_step(m, "scaler", scalers, self.sums.valid, rounded.ready)
        for scaler, total in zip(scalers, given.totals, strict=True):
            m.d.comb += [*assign(scaler, factor=given.factor, bypass=bypass), scaler.i.p.eq(total)]
        m.d.comb += self.sums.ready.eq(scalers[0].i.ready)
        m.d.comb += assign(rounded, valid=scalers[0].o.valid, payload=Cat(x.o.p for x in scalers))
        takes = named(m, "takes_sums", fires(self.sums))
        flags = Cat(saturated(total) for total in given.totals) & given.used
        flags = registered(m, "saturated_flags", flags, takes)
        has_flags = Signal()
        m.d.sync += has_flags.eq(takes)
        with m.If(has_flags):
            m.d.comb += self.saturated.eq(count_ones(flags))
        return rounded

    def _activate(self, m: Module, values: Any, owners: Any) -> Any:
        luts = [Lut() for _ in values.payload]
        found = vectors(len(values.payload)).create()
        record, is_loaded = self._record(m, owners, luts[0].reading)
        in_step(m, "lut", luts, named(m, "passes", values.valid & is_loaded), found.ready)
        for lut, value in zip(luts, values.payload, strict=True):
            m.d.comb += [*assign(lut, mode=self.task.nonlinear, record=record), lut.i.p.eq(value)]
        m.d.comb += [
            values.ready.eq(luts[0].i.ready & is_loaded),
            owners.ready.eq(fires(luts[0].i)),
            *assign(found, valid=luts[0].o.valid, payload=Cat(lut.o.payload for lut in luts)),
        ]
        return found

    def _offset(self, m: Module, rounded: Any) -> Any:
        """`rounded`, with the accumulator bias if there is one. Otherwise they lose no time."""
        offsets = [Offset() for _ in rounded.payload]
        adds = registered(m, "adds", self.task.accumulator_bias != 0)
        offset = vectors(len(offsets)).create()
        in_step(m, "offset", offsets, rounded.valid & adds, offset.ready)
        for each, value in zip(offsets, rounded.payload, strict=True):
            m.d.comb += [each.i.payload.eq(value), each.bias.eq(self.task.accumulator_bias)]
        with m.If(adds):
            m.d.comb += [rounded.ready.eq(offsets[0].i.ready), offset.valid.eq(offsets[0].o.valid)]
            m.d.comb += offset.payload.eq(Cat(each.o.payload for each in offsets))
        with m.Else():
            forward(m, rounded, offset)
        return offset

    def _record(self, m: Module, owners: Any, in_use: Any) -> tuple[Signal, Signal]:
        """The table of the core whose results come next, and whether it is there yet."""
        record = Signal(16 * RECORD_HALFWORDS, reset_less=True)
        loaded_core = Signal(shapes.CORE)
        has_record = Signal()
        matches = has_record & ((loaded_core == owners.payload) | ~self.tables_differ)
        is_loaded = named(m, "is_loaded", matches | (self.task.nonlinear != Nonlinear.TABLE))
        with m.If(named(m, "loads", owners.valid & ~is_loaded & ~in_use & self.tables_ready)):
            table = select(m, "table", owners.payload, self.tables)
            m.d.sync += record.eq(table)
            m.d.sync += [loaded_core.eq(owners.payload), has_record.eq(1)]
        with m.If(has_record):
            m.d.sync += self.bad_table.eq(self.bad_table | ~TableWires(record).is_decoded())
        return record, is_loaded
