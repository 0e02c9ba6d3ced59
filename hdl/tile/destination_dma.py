"""Writes the result tensor, to memory or to L2."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl.bus.write_port import bus_writes
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import low_bits, queue_for
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import fires, has_room, never_refuses
from openane.hdl.tile import int8
from openane.hdl.tile.addresser import VALUE_ADDRESS_BITS, Addresser, View
from openane.hdl.tile.corner_turn import CornerTurn
from openane.hdl.tile.l2 import l2_writes
from openane.hdl.tile.spans import Span, results, span_bits
from openane.hdl.tile.vectors import rotate_down, run_mask, values, widen
from openane.isa.config import Config


class DestinationDma(Block):
    """Store each span's values, one piece a cycle (see `Addresser`). Padding is not written.

    Parameters
    ----------
    config
        Gives the widths of the bus and of L2, and whether it has bytes and a `CornerTurn`.

    Members
    -------
    view
        Where the tensor lies. It holds still during a phase. With `in_runs`, results pass the
        corner turn.
    spaced
        A span's values go to every second column, as one phase of an upsampled row does.
    results
        Spans with their values.
    memory, l2
        The writes, on one of the two.
    busy
        Some result has been taken and not passed on.
    outside_l2
        The tensor has reached past the end of L2. Nothing more is written there.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "view": In(View),
                "spaced": In(1),
                "results": In(results(config.tile_values)),
                "memory": Out(bus_writes(config.bus_bits)),
                "l2": Out(l2_writes(config)),
                "busy": Out(1),
                "outside_l2": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        in_l2, beat_values = self.view.in_l2, self.config.bus_bytes // 2
        width = self.config.tile_values
        m.submodules.addresser = addresser = Addresser(self.config)
        m.submodules.spans = spans = queue_for(self.config, Span, 8, span_bits(self.config))
        vector = data.StructLayout({"values": 16 * width, "holes": width})
        m.submodules.vectors = vectors = queue_for(
            self.config, vector, 8, low_bits(vector, holes=0)
        )
        wiring.connect(m, wiring.flipped(self.view), addresser.view)
        wiring.connect(m, spans.o, addresser.spans)
        incoming, converting = self._narrow(m)
        # A vector leaves after its span, so its queue is the one that fills first.
        never_refuses(m, spans.i, "the destination DMA's queue of spans")
        m.d.comb += [
            incoming.ready.eq(vectors.i.ready),
            *assign(spans.i, valid=fires(incoming), payload=incoming.p.span),
            vectors.i.valid.eq(incoming.valid),
            vectors.i.p.values.eq(incoming.p.values),
        ]
        # In a compact engine, a span of the cores has one value, and so no holes.
        with m.If(self.spaced & (not self.config.compact)):
            span, sums = incoming.p.span, values(incoming.p.values)[: self.config.result_width]
            m.d.comb += assign(spans.i.p, slot=2 * span.slot, count=2 * span.count - 1)
            m.d.comb += [
                vectors.i.p.values.word_select(2 * i, 16).eq(x) for i, x in enumerate(sums)
            ]
            m.d.comb += vectors.i.p.holes.eq(Const(0b10, 2).replicate(width // 2))
        turning = self._turn(m, incoming, spans.i, vectors.i) if self.config.corner_turn else 0

        pieces, piece = addresser.pieces, addresser.pieces.p
        position = piece.address & Mux(in_l2, width - 1, beat_values - 1)
        position = named(m, "position", position[: log2(width)])
        address = Signal(VALUE_ADDRESS_BITS, reset_less=True)
        placed = Signal(16 * width, reset_less=True)
        mask = Signal(width)
        halves = Signal(2, reset_less=True)
        holding = Signal()
        m.d.comb += [
            self.memory.valid.eq(holding & ~in_l2),
            pieces.ready.eq(has_room(self.memory)),
            vectors.o.ready.eq(fires(pieces) & piece.last),
        ]
        with m.If(pieces.ready):
            m.d.sync += holding.eq(pieces.valid)
        is_byte = (self.view.paired | self.view.bytewise) & self.config.int8
        rotation = named(m, "rotation", (piece.slot - position)[: log2(width)])
        holes = vectors.o.p.holes.replicate(2).bit_select(rotation, width)
        with m.If(fires(pieces)):
            m.d.sync += [
                address.eq(piece.address),
                halves.eq(Mux(is_byte, 1 << piece.is_high, 0b11)),
                placed.eq(rotate_down(vectors.o.p.values, rotation)),
                mask.eq(run_mask(position, piece.count, width) & ~holes),
            ]

        l2_mask = Mux(holding & in_l2 & ~addresser.outside_l2, mask, 0)
        strobes = named(m, "strobes", Cat(Mux(bit, halves, 0) for bit in mask[:beat_values]))
        m.d.comb += [
            *assign(self.l2, address=address, data=placed, mask=l2_mask, halves=halves),
            self.memory.p.address.eq(address >> log2(beat_values)),
            *assign(self.memory.p, data=placed & widen(strobes), mask=strobes),
            self.busy.eq(converting | turning | vectors.o.valid | holding),
            self.outside_l2.eq(addresser.outside_l2),
        ]
        return m

    def _turn(self, m: Module, incoming: Any, spans: Any, vectors: Any) -> Any:
        """Queue the corner turn's runs in place of the results. Returns whether it is busy."""
        m.submodules.corner_turn = turn = CornerTurn(self.config.result_width)
        m.d.comb += [
            *assign(turn, transposed=self.view.transposed),
            turn.interleave_log2.eq(self.view.interleave_log2),
            *assign(turn.i.p, span=incoming.p.span, values=incoming.p.values),
            turn.o.ready.eq(vectors.ready),
        ]
        with m.If(self.view.in_runs):
            m.d.comb += [
                turn.i.valid.eq(incoming.valid),
                incoming.ready.eq(turn.i.ready),
                *assign(spans, valid=fires(turn.o), payload=turn.o.p.span),
                vectors.valid.eq(turn.o.valid),
                *assign(vectors.p, values=turn.o.p.values, holes=turn.o.p.holes),
            ]
        return turn.busy

    def _narrow(self, m: Module) -> tuple[Any, Any]:
        """The results, a byte in both halves of its value, and whether one is under way."""
        if not self.config.int8:
            return self.results, 0
        incoming = results(self.config.tile_values).create()
        result = self.results.p
        narrow = [
            named(
                m,
                f"byte{slot}",
                int8.recoded(int8.narrowed(m, f"narrow{slot}", value, self.view.zero), self.view),
            )
            for slot, value in enumerate(values(result.values)[: self.config.result_width])
        ]
        unused = len(result.values) - 16 * len(narrow)
        vector = Cat(*(byte.replicate(2) for byte in narrow), Const(0, unused))
        converted = Cat(vector, result.span)
        return incoming, int8.optional_stage(
            m, self.results, incoming, self.view.converts, converted
        )
