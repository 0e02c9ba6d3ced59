"""Spans: runs of neighbouring elements in one tensor row, the unit in which tensors move."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.lib.bits import log2, smaller
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import ALL_BITS, low_bits
from openane.hdl.lib.loops import Loop, nested_loops
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import fires, forward
from openane.isa.config import Config

SLOT_BITS = log2(shapes.LONGEST_SPAN)


class Span(data.Struct):
    """`count` elements from (group, channel, y, x) on, which lie from `slot` on in a vector.

    To read a row with its edges replicated, a span that `repeats` has `count` copies of one
    element, and one that `continues` shares its row with the next.
    """

    group: shapes.GROUP
    channel: shapes.CHANNEL
    y: shapes.ROW
    x: shapes.COLUMN
    slot: SLOT_BITS
    count: SLOT_BITS + 1
    repeats: 1
    continues: 1


Spans = stream.Signature(Span)


def span_bits(config: Config) -> int:
    """The mask of the bits of a `Span` that a build uses.

    Spans reach a DMA group by group, so in a compact engine they only say when the next one starts.
    """
    if not config.compact:
        return ALL_BITS
    widths, most = shapes.KeptBits.of(config), config.tile_values
    place = {"group": 1, "channel": widths.channel, "y": widths.row, "x": widths.column}
    return low_bits(Span, **place, slot=log2(most), count=most.bit_length(), continues=0)


def trimmed(m: Module, config: Config, name: str, span: Any) -> Any:
    """`span`, with wires for only its `span_bits`."""
    if not config.compact:
        return span
    return Span(named(m, name, span.as_value() & span_bits(config)))


def source(config: Config) -> wiring.Signature:
    """A consumer's side of a source tensor: each span is answered by one row vector."""
    rows = stream.Signature(16 * config.staged_values)
    return wiring.Signature({"spans": Out(Spans), "rows": In(rows)})


def join(m: Module, consumer: Any, supplier: Any) -> None:
    """Let `supplier` answer `consumer`'s spans. This may stand under a condition."""
    forward(m, consumer.spans, supplier.spans)
    forward(m, supplier.rows, consumer.rows)


def results(width: int) -> stream.Signature:
    """Spans with their values, in a vector of `width`."""
    return stream.Signature(data.StructLayout({"values": 16 * width, "span": Span}))


Extents = wiring.Signature(
    {
        "groups": Out(shapes.GROUP),
        "channels": Out(shapes.CHANNEL),
        "rows": Out(shapes.ROW),
        "columns": Out(shapes.COLUMN),
    }
)


class Walker(Block):
    """After reset, cover a tensor once in storage order, with spans of up to `width` elements.

    Parameters
    ----------
    config
        Gives the channels that are visited together, if a build ever does that.

    Members
    -------
    extents
        Of the tensor. They hold still.
    width
        Most elements in a span. It holds still too.
    channels_first
        Likewise: give each span for `turned_channels` channels before the next.
    spans
        One a cycle.
    ends_plane
        The span on offer is the last of its plane.
    done
        The last span has left.
    """

    extents: In(Extents)
    width: In(shapes.TILE_WIDTH)
    channels_first: In(1)
    spans: Out(Spans)
    ends_plane: Out(1)
    done: Out(1)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        size, step = self.extents, fires(self.spans)
        widths = shapes.KeptBits.of(self.config)
        group = Signal(widths.group)
        channel = Signal(widths.channel)
        y = Signal(widths.row)
        x = Signal(widths.column)
        loops: list[Loop] = [(x, self.width, size.columns), (y, 1, size.rows)]
        loops += [(channel, 1, size.channels), (group, 1, size.groups)]
        visited: Any = channel
        if self.config.corner_turn:
            within = Signal(range(self.config.turned_channels))
            together = Mux(self.channels_first, self.config.turned_channels, 1)
            loops[2] = channel, together, size.channels
            loops.insert(0, (within, 1, together, size.channels - channel))
            visited = channel | within
        ends = nested_loops(m, step, *loops)
        with m.If(step & ends[-1]):
            m.d.sync += self.done.eq(1)
        count = smaller(size.columns - x, self.width)
        if self.config.compact:  # a span has one element or two
            count = Mux(ends[0], Mux(size.columns[0] ^ x[0], 1, 2), self.width)
        m.d.comb += [
            *assign(self.spans.p, group=group, channel=visited, y=y, x=x, count=count),
            self.ends_plane.eq(ends[-3]),
            self.spans.valid.eq(~self.done),
        ]
        return m
