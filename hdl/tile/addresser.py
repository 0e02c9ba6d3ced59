"""From tensor coordinates to addresses, for reading and for writing."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl.streams import assign, fires, has_room, named, smaller
from openane.hdl.tile.spans import SLOT_BITS, Spans
from openane.isa.config import Config

View = wiring.Signature(
    {
        "in_l2": Out(1),
        **{name: Out(31) for name in ("base", "group", "channel", "row")},
        "interleave_log2": Out(2),
        "transposed": Out(1),
        "int8": Out(1),  # two channels share each value, and are converted one at a time
        "zero": Out(8),
        **{f"broadcast_{axis}": Out(1) for axis in "chw"},
    }
)
"""Where a tensor lies. The base and the strides count fp16 values, not bytes."""


class Piece(data.Struct):
    """The part of a span that one L2 access or one bus beat covers. `last` ends the span."""

    address: 32
    slot: SLOT_BITS
    count: SLOT_BITS + 1
    last: 1
    is_high: 1  # which byte, in an int8 tensor


class Addresser(wiring.Component):
    """Cut spans into pieces, one a cycle, with one cycle of latency.

    A span in L2 is one piece. In memory it is one for each beat that it touches. Where its
    elements are not neighbours, in a transposed or interleaved tensor, each is a piece.
    """

    view: In(View)
    spans: In(Spans)
    pieces: Out(stream.Signature(Piece))
    outside_l2: Out(1)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        view, span = self.view, self.spans.p
        runs = stream.Signature(Piece).create()

        element = Signal(SLOT_BITS)
        scattered = view.transposed | (view.interleave_log2 != 0) | view.broadcast_w
        is_last = named(m, "is_last", ~scattered | view.broadcast_w | (element + 1 >= span.count))
        m.d.comb += self.spans.ready.eq(has_room(runs) & is_last)
        with m.If(has_room(runs)):
            m.d.sync += runs.valid.eq(self.spans.valid)
            with m.If(self.spans.valid):
                m.d.sync += element.eq(Mux(is_last, 0, element + 1))
                m.d.sync += assign(
                    runs.p,
                    address=self._address(m, span, element),
                    slot=span.slot + element,
                    count=Mux(scattered, span.count != 0, span.count),
                    last=is_last,
                    is_high=span.channel[0] & ~view.broadcast_c,
                )

        beat_values = self.config.bus_bytes // 2
        taken = Signal(SLOT_BITS)
        address = named(m, "address", (runs.p.address + taken)[:32])
        left = named(m, "left", (runs.p.count - taken)[: SLOT_BITS + 1])
        in_beat = beat_values - (address & (beat_values - 1))
        count = named(m, "count", Mux(view.in_l2, left, smaller(left, in_beat))[: SLOT_BITS + 1])
        m.d.comb += [
            self.pieces.valid.eq(runs.valid),
            *assign(self.pieces.p, address=address, slot=runs.p.slot + taken, count=count),
            self.pieces.p.last.eq(runs.p.last & (count == left)),
            self.pieces.p.is_high.eq(runs.p.is_high),
            runs.ready.eq(self.pieces.ready & (count == left)),
        ]
        with m.If(fires(self.pieces)):
            m.d.sync += taken.eq(Mux(count == left, 0, taken + count))
            with m.If(view.in_l2 & (count != 0) & (address + count > self.config.l2_bytes // 2)):
                m.d.sync += self.outside_l2.eq(1)
        return m

    def _address(self, m: Module, span: Any, element: Signal) -> Any:
        view, spread = self.view, self.view.interleave_log2
        channel = Mux(view.broadcast_c, 0, span.channel >> (view.int8 & self.config.int8))
        x = Mux(view.broadcast_w, 0, (span.x + element)[:15])
        plane = named(m, "plane", Mux(view.transposed, x, channel))
        column = Mux(view.transposed, channel, x)
        exact = named(
            m,
            "exact_address",
            (view.base + span.group * view.group)
            + ((plane >> spread) * view.channel + Mux(view.broadcast_h, 0, span.y) * view.row)
            + ((column << spread) | (plane & ((1 << spread) - 1)[:3])),
        )
        # Memory addresses wrap at 4 GiB. The top bit keeps a huge L2 address from wrapping.
        return Cat(exact[:31], exact[31:].any())
