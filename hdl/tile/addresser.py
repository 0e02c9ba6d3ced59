"""From tensor coordinates to addresses, for reading and for writing."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.bus import axi
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import decoupled, fires, forward
from openane.hdl.tile.spans import SLOT_BITS, Spans, trimmed
from openane.isa.config import FULL_L2_BYTES, Config

VALUE_ADDRESS_BITS = axi.ADDRESS_BITS - 1

View = wiring.Signature(
    {
        "in_l2": Out(1),
        "base": Out(VALUE_ADDRESS_BITS),
        "group": Out(VALUE_ADDRESS_BITS),
        "channel": Out(VALUE_ADDRESS_BITS),
        "row": Out(VALUE_ADDRESS_BITS),
        "interleave_log2": Out(2),
        "transposed": Out(1),
        "in_runs": Out(1),  # a span is `count` neighbours in storage, whichever elements they are
        "paired": Out(1),  # two channels of int8 share each value
        "bytewise": Out(1),  # two columns of unsigned bytes do
        "converts": Out(1),  # either kind is fp16 on the engine's side
        "zero": Out(shapes.ZERO_POINT),
        "broadcast_c": Out(1),
        "broadcast_h": Out(1),
        "broadcast_w": Out(1),
    }
)
"""Where a tensor lies. The base and the strides count fp16 values, not bytes."""


class Piece(data.Struct):
    """The part of a span that one L2 access or one bus beat covers. `last` ends the row."""

    address: VALUE_ADDRESS_BITS + 1
    slot: SLOT_BITS
    count: SLOT_BITS + 1
    last: 1
    is_high: 1  # which byte, in a tensor of bytes
    repeats: 1  # one element goes to all `count` slots


class Addresser(Block):
    """Cut spans into pieces, one a cycle, with four cycles of latency.

    A piece in L2 has up to `tile_values` elements. In memory there is one for each beat that the
    span touches. If a tensor is transposed, interleaved or `bytewise`, each element is a piece,
    unless its spans come `in_runs`.

    Parameters
    ----------
    config
        Gives the widths of the bus and of L2, and the size of L2.

    Members
    -------
    view
        Where the tensor lies. It holds still during a phase.
    spans, pieces
        Spans in, and their pieces out.
    outside_l2
        Some piece has reached past the end of an L2 that is too small to wrap. It stays high.
    """

    view: In(View)
    spans: In(Spans)
    pieces: Out(stream.Signature(Piece))
    outside_l2: Out(1)

    def __init__(self, config: Config) -> None:
        self.config = config
        self.slot_bits = log2(config.tile_values) if config.compact else SLOT_BITS
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        view, runs = self.view, self._runs(m)
        pieces = stream.Signature(Piece).create()
        forward(m, decoupled(m, "cut", pieces), self.pieces)

        beat_values = self.config.bus_bytes // 2
        taken = Signal(self.slot_bits)
        address = named(m, "address", (runs.p.address + taken)[: len(runs.p.address)])
        left = named(m, "left", (runs.p.count - taken)[: self.slot_bits + 1])
        in_beat = beat_values - Mux(taken, 0, runs.p.address & (beat_values - 1))
        in_beat = named(m, "in_beat", Mux(view.in_l2, self.config.tile_values, in_beat))
        ends_run = named(m, "ends_run", (left <= in_beat) | runs.p.repeats)
        count = named(m, "count", Mux(ends_run, left, in_beat)[: self.slot_bits + 1])
        slot = (runs.p.slot + taken)[: self.slot_bits]
        m.d.comb += [
            pieces.valid.eq(runs.valid),
            *assign(pieces.p, address=address, slot=slot, count=count),
            *assign(pieces.p, last=runs.p.last & ends_run, is_high=runs.p.is_high),
            pieces.p.repeats.eq(runs.p.repeats),
            runs.ready.eq(pieces.ready & ends_run),
        ]
        with m.If(fires(pieces)):
            m.d.sync += taken.eq(Mux(ends_run, 0, taken + in_beat))
        if self.config.l2_bytes < FULL_L2_BYTES:
            bits = log2(self.config.l2_bytes // 2)
            last = runs.p.address[:bits] + Mux(runs.p.repeats, 0, runs.p.count - 1)[:SLOT_BITS]
            reaches_out = (runs.p.count != 0) & Cat(runs.p.address[bits:], last[bits:]).any()
            with m.If(fires(pieces) & view.in_l2 & reaches_out):
                m.d.sync += self.outside_l2.eq(1)
        return m

    def _runs(self, m: Module) -> Any:
        """The stream of each span's runs of neighbours, with their addresses."""
        view, spread = self.view, self.view.interleave_log2
        span, widths = (
            trimmed(m, self.config, "span", self.spans.p),
            shapes.KeptBits.of(self.config),
        )
        asked = stream.Signature(0).create()
        runs = stream.Signature(Piece).create()
        element = Signal(self.slot_bits)
        bytewise, repeats = view.bytewise & self.config.int8, view.broadcast_w | span.repeats
        in_runs = repeats | (view.in_runs & self.config.corner_turn)
        scattered = named(m, "scattered", (view.transposed | (spread != 0) | bytewise) & ~in_runs)
        is_last = named(m, "is_last", ~scattered | (element + 1 >= span.count))
        m.d.comb += [asked.valid.eq(self.spans.valid), self.spans.ready.eq(asked.ready & is_last)]
        with m.If(fires(asked)):
            m.d.sync += element.eq(Mux(is_last, 0, element + 1))

        p = Pipeline(m, asked, runs)
        count = Mux(scattered, span.count != 0, span.count)
        channel = Mux(view.broadcast_c, 0, span.channel >> (view.paired & self.config.int8))
        x = Mux(view.broadcast_w, 0, (span.x + element)[: widths.column])
        plane = named(m, "plane", Mux(view.transposed, x, channel))
        column = named(m, "column", Mux(view.transposed, channel, x))
        is_high = Mux(bytewise, column[0], span.channel[0] & ~view.broadcast_c)
        slot, ends_row = (span.slot + element)[:SLOT_BITS], is_last & ~span.continues
        rest = p.keep("rest", Cat(slot, count, ends_row, is_high, repeats))
        group, plane, y, within = p.cut(
            group=span.group,
            plane=(plane >> spread)[: max(widths.channel, widths.column)],
            y=Mux(view.broadcast_h, 0, span.y[: widths.row]),
            within=(column >> bytewise << spread) | (plane & ((1 << spread) - 1)[:3]),
        )
        terms = p.cut(
            of_group=_wrapped(m, "group_offset", self._group_offset(m, fires(asked), span, group)),
            of_plane=_wrapped(m, "plane_offset", plane * view.channel[: widths.stride]),
            of_row=_wrapped(m, "row_offset", y * view.row[: widths.stride]),
            of_column=view.base + within,
        )
        p.finish(Cat(_wrapped(m, "sum", (terms[0] + terms[1]) + (terms[2] + terms[3])), rest()))
        return runs

    def _group_offset(self, m: Module, takes: Any, span: Any, group: Any) -> Any:
        """For the span that was taken last. A compact engine adds the strides up as they come."""
        if not self.config.compact:
            return group * self.view.group
        widths = shapes.KeptBits.of(self.config)
        offset = Signal(widths.group + widths.stride)
        is_odd = Signal()
        with m.If(takes & (span.group[0] != is_odd)):
            m.d.sync += [offset.eq(offset + self.view.group[: widths.stride]), is_odd.eq(~is_odd)]
        return offset


def _wrapped(m: Module, name: str, address: Any) -> Any:
    """Memory addresses wrap at 4 GiB. The top bit keeps a huge L2 address from wrapping."""
    exact = named(m, name, address)
    if len(exact) <= VALUE_ADDRESS_BITS:
        return exact
    return Cat(exact[:VALUE_ADDRESS_BITS], exact[VALUE_ADDRESS_BITS:].any())
