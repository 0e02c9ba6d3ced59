"""Reads one source tensor, from memory or from L2."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl.bus.read_buffer import ReadBuffer
from openane.hdl.bus.read_port import bus_reads
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import low_bits, queue_for
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import decoupled, fires, forward, has_room
from openane.hdl.tile import int8
from openane.hdl.tile.addresser import Addresser, View
from openane.hdl.tile.deinterleaver import Deinterleaver
from openane.hdl.tile.l2 import l2_reads
from openane.hdl.tile.recent_lines import Hit, RecentLines
from openane.hdl.tile.rows import build_rows
from openane.hdl.tile.spans import SLOT_BITS, join, source
from openane.hdl.tile.vectors import rotate_down, run_mask
from openane.isa.config import Config

PIECES_IN_FLIGHT = 128
"""Enough to hide 100 cycles of memory latency at one beat a cycle."""
COMPACT_PLACEMENTS = 512
"""They have so few bits that a shorter queue would be built from logic, and not from block RAM."""


class Placement(data.Struct):
    """Where the values that are on their way will go in the row."""

    rotation: SLOT_BITS
    slot: SLOT_BITS
    count: SLOT_BITS + 1
    last: 1
    is_high: 1
    repeats: 1
    hit: Hit


class SourceDma(Block):
    """Answer each span with a row that has its elements in their slots and `fill` elsewhere.

    It takes one piece a cycle (see `Addresser`). An empty span gives a row of `fill`. A source that
    is broadcast along W gives a row of its one element. Bytes become fp16.

    Parameters
    ----------
    config
        Gives the widths of the bus and of L2, and whether it has bytes, a `Deinterleaver` and
        `RecentLines`.
    slots
        Only so many values of a row are built.

    Members
    -------
    view, fill
        Where the tensor lies, and its padding. They hold still during a phase.
    source
        Spans in, and rows out in the same order.
    memory, l2
        The reads, on one of the two.
    outside_l2
        The tensor has reached past the end of L2.
    """

    def __init__(self, config: Config, slots: int) -> None:
        self.config, self.slots = config, slots
        super().__init__(
            {
                "view": In(View),
                "fill": In(16),
                "source": In(source(config)),
                "memory": Out(bus_reads(config.bus_bits)),
                "l2": Out(l2_reads(config)),
                "outside_l2": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus_bits, in_l2 = self.config.bus_bits, self.view.in_l2
        rows = stream.Signature(16 * self.slots).create()
        m.submodules.addresser = addresser = Addresser(self.config)
        is_lean, bits = self.config.compact, log2(self.config.tile_values)
        used = low_bits(Placement, rotation=bits, slot=bits, count=bits + 1, is_high=0, hit=0)
        depth = COMPACT_PLACEMENTS if is_lean else PIECES_IN_FLIGHT
        m.submodules.placements = placements = queue_for(self.config, Placement, depth, used)
        m.submodules.from_memory = from_memory = ReadBuffer(
            bus_reads(bus_bits), PIECES_IN_FLIGHT, is_lean=is_lean
        )
        m.submodules.from_l2 = from_l2 = ReadBuffer(l2_reads(self.config), 8, is_lean=is_lean)
        wiring.connect(m, wiring.flipped(self.view), addresser.view)
        served = self._deinterleaved(m) if self.config.corner_turn else self.source
        forward(m, decoupled(m, "wanted", served.spans), addresser.spans)
        wiring.connect(m, from_memory.memory, wiring.flipped(self.memory))
        wiring.connect(m, from_l2.memory, wiring.flipped(self.l2))
        m.d.comb += self.outside_l2.eq(addresser.outside_l2)

        pieces, piece = addresser.pieces, addresser.pieces.p
        hit = placements.i.p.hit
        is_read = named(m, "is_read", (piece.count != 0) & ~hit.is_known)
        asks = named(m, "asks", pieces.valid & placements.i.ready & is_read)
        granted = Mux(in_l2, from_l2.requests.ready, from_memory.requests.ready)
        beat = piece.address >> log2(bus_bits // 16)
        m.d.comb += [
            *assign(from_l2.requests, valid=asks & in_l2, payload=piece.address),
            *assign(from_memory.requests, valid=asks & ~in_l2, payload=beat),
            pieces.ready.eq(placements.i.ready & (granted | ~is_read)),
            placements.i.valid.eq(fires(pieces)),
            *assign(placements.i.p, slot=piece.slot, count=piece.count),
            *assign(placements.i.p, last=piece.last, is_high=piece.is_high, repeats=piece.repeats),
            placements.i.p.rotation.eq(piece.address - Mux(piece.repeats, 0, piece.slot)),
        ]

        # Block RAM is slow to read, so registers stand between it and the rotation.
        places, beats = (
            decoupled(m, "place", placements.o),
            decoupled(m, "beat", from_memory.answers),
        )
        place = places.p
        was_read = named(m, "was_read", (place.count != 0) & ~place.hit.is_known)
        arrived = Mux(in_l2, from_l2.answers.valid, beats.valid)
        step = named(m, "step", fires(places))
        m.d.comb += [
            places.ready.eq(has_room(rows) & (arrived | ~was_read)),
            from_l2.answers.ready.eq(step & was_read),
            beats.ready.eq(step & was_read),
        ]

        # Repeating a beat puts each value where L2 would deliver it.
        width = self.config.tile_values
        repeated = beats.p.data.replicate(16 * width // bus_bits)
        incoming = named(m, "incoming", Mux(in_l2, from_l2.answers.p.data, repeated))
        if self.config.wide_paths:
            m.submodules.recent = recent = RecentLines(self.config)
            m.d.comb += [
                *assign(recent, in_l2=in_l2, piece=piece, asked=fires(pieces) & is_read),
                *assign(recent, arrives=step & was_read, arriving=incoming, wanted=place.hit),
                hit.eq(recent.hit),
            ]
            incoming = named(m, "line", Mux(place.hit.is_known, recent.found, incoming))
        placed = named(m, "placed", rotate_down(incoming, place.rotation[: log2(width)]))
        covered = run_mask(place.slot, place.count, self.config.staged_values)
        covered = named(m, "covered", covered[: self.slots])
        filler = named(m, "filler", Mux(place.repeats, placed[:16], self.fill))
        starts_row = build_rows(m, rows, step, place.last, placed, covered, filler, place.repeats)
        if not self.config.int8:
            forward(m, rows, served.rows)
            return m

        is_real = Signal(self.slots, reset_less=True)
        is_high = Signal(self.slots, reset_less=True)
        with m.If(step):
            kept = named(m, "kept", Mux(starts_row, 0, ~covered))
            m.d.sync += is_real.eq((is_real & kept) | covered | place.repeats.replicate(self.slots))
            m.d.sync += is_high.eq((is_high & kept) | Mux(place.is_high, ~kept, 0))
        converted = int8.widened_row(m, rows.payload, is_high, is_real, self.view)
        int8.optional_stage(m, rows, served.rows, self.view.converts, converted)
        return m

    def _deinterleaved(self, m: Module) -> Any:
        """The port that the rest of the DMA serves: the consumer's, or the deinterleaver's."""
        m.submodules.deinterleaver = unit = Deinterleaver(self.config, self.slots)
        served = source(self.config).create()
        m.d.comb += assign(unit, interleave_log2=self.view.interleave_log2, fill=self.fill)
        m.d.comb += unit.stored.rows.payload.eq(served.rows.payload)
        m.d.comb += unit.plain.spans.payload.eq(self.source.spans.payload)
        with m.If(self.view.in_runs):
            join(m, self.source, unit.plain)
            join(m, unit.stored, served)
        with m.Else():
            join(m, self.source, served)
        return served
