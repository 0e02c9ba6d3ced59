"""The corner turn: from spans along a row to runs across channels."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from openane.hdl.lib.bits import log2, select, smaller
from openane.hdl.lib.block import Block
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.ram import Ram
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import Queue, fires
from openane.hdl.tile.spans import Span, results
from openane.hdl.tile.vectors import rotate_down, run_mask, values

BUFFERS = 4
PATIENCE = 16
"""Idle cycles for which a block waits for its next channel. A reciprocal takes 15."""


def runs(width: int) -> stream.Signature:
    """Like `results`, with a bit for each slot that must not be written."""
    layout = {"values": 16 * width, "span": Span, "holes": width}
    return stream.Signature(data.StructLayout(layout))


class CornerTurn(Block):
    """Collect the same span of consecutive channels, and give it out in storage order.

    Such a block has up to `width` channels of a transposed tensor, or one interleaved set. It takes
    a span a cycle, and gives a run a cycle: a column of channels, or as many columns of a set as
    fit. Spans may come in any order; one that does not continue the block starts the next.

    The buffers are `width` banks of one value. A span and a run each touch every bank once,
    because each channel is stored rotated by its number.

    Parameters
    ----------
    width
        Values in a span and in a run: a power of two.

    Members
    -------
    transposed, interleave_log2
        How the tensor is stored: one or the other. They hold still.
    i
        Spans with their values.
    o
        Runs. The span names the first element, and counts the values from it on in storage.
    busy
        Some value has been taken and has not left.
    """

    def __init__(self, width: int) -> None:
        self.width, self.bits = width, log2(width)
        super().__init__(
            {
                "transposed": In(1),
                "interleave_log2": In(2),
                "i": In(results(width)),
                "o": Out(runs(width)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        place = range(self.width)
        block = {"first": Span, "lowest": place, "channels": range(self.width + 1)}
        # One buffer is being filled, so the others are all that can wait.
        m.submodules.blocks = blocks = Queue(data.StructLayout(block), BUFFERS - 1)
        banks = [Ram(BUFFERS * self.width) for _ in place]
        for index, bank in enumerate(banks):
            m.submodules[f"bank{index}"] = bank
        set_log2 = Mux(self.transposed, self.bits, self.interleave_log2)
        set_log2 = registered(m, "set_log2", set_log2)
        is_open = self._collect(m, blocks.i, banks, set_log2)
        is_reading = self._give(m, blocks.o, banks, set_log2)
        m.d.comb += self.busy.eq(is_open | blocks.o.valid | is_reading | self.o.valid)
        return m

    def _collect(self, m: Module, blocks: Any, banks: list[Ram], set_log2: Signal) -> Signal:
        span = self.i.p.span
        block = Signal(blocks.p.shape(), reset_less=True)
        in_set = named(m, "in_set", ((1 << set_log2) - 1)[: self.bits])
        is_open = Signal()
        is_full = Signal()
        idle_for = Signal(range(PATIENCE + 1))
        buffer = Signal(range(BUFFERS))
        is_next = span.channel == block.first.channel + block.channels
        follows = named(m, "follows", is_next & (_position(span) == _position(block.first)))
        ends = is_full | Mux(self.i.valid, ~follows, idle_for == PATIENCE)
        m.d.comb += [
            *assign(blocks, valid=is_open & ends, payload=block),
            self.i.ready.eq(~blocks.valid | blocks.ready),
        ]
        takes, continues = named(m, "takes", fires(self.i)), named(m, "continues", is_open & ~ends)
        lowest = Mux(self.transposed, 0, span.channel & in_set)
        lane = named(m, "lane", Mux(continues, block.lowest + block.channels, lowest)[: self.bits])
        m.d.sync += [
            buffer.eq(buffer + fires(blocks)),
            is_open.eq(takes | (is_open & ~fires(blocks))),
            idle_for.eq(Mux(takes, 0, idle_for + (idle_for != PATIENCE))),
        ]
        with m.If(takes):
            m.d.sync += is_full.eq(lane == in_set)
            m.d.sync += block.channels.eq(Mux(continues, block.channels + 1, 1))
            with m.If(~continues):
                m.d.sync += assign(block, first=span, lowest=lane)

        writes = Signal()
        m.d.sync += writes.eq(takes)
        shuffled = self._shuffled(m, set_log2)
        rotated = registered(m, "rotated", rotate_down(shuffled, (-lane)[: self.bits]), takes)
        lane = registered(m, "written_lane", lane, takes)
        for index, (bank, value) in enumerate(zip(banks, values(rotated), strict=True)):
            address = Cat(((index - lane) & in_set)[: self.bits], buffer)
            m.d.comb += assign(bank, write=writes, write_address=address, write_data=value)
        return is_open

    def _shuffled(self, m: Module, set_log2: Signal) -> Signal:
        """The values, each at its place in its run plus the number of that run."""
        given, choices = values(self.i.p.values), []
        for size in (1 << bits for bits in range(1, self.bits + 1)):
            columns = self.width // size
            choices.append(Cat(given[n % size * columns + n // size] for n in range(self.width)))
        return select(m, "shuffled", set_log2 - 1, choices)

    def _give(self, m: Module, blocks: Any, banks: list[Ram], set_log2: Signal) -> Any:
        block, first = blocks.p, blocks.p.first
        done = Signal(self.bits)
        buffer = Signal(range(BUFFERS))
        columns_log2 = registered(m, "columns_log2", (self.bits - set_log2).as_unsigned())
        columns = named(m, "columns", (1 << columns_log2)[: self.bits + 1])
        slot = named(m, "slot", (first.slot + done)[: self.bits])
        column, run = (
            named(m, "column", slot & (columns - 1)),
            named(m, "run", slot >> columns_log2),
        )
        left = named(m, "left", (first.count - done)[: self.bits + 1])
        count = named(m, "count", smaller(left, (columns - column)[: self.bits + 1]))

        reads = stream.Signature(0).create()
        m.d.comb += [reads.valid.eq(blocks.valid), blocks.ready.eq(reads.ready & (count == left))]
        step = named(m, "step", fires(reads))
        with m.If(step):
            m.d.sync += done.eq(Mux(count == left, 0, done + count))
            m.d.sync += buffer.eq(buffer + (count == left))
        for bank in banks:
            m.d.comb += assign(bank, read=step, read_address=Cat(run, buffer))

        span = Signal(Span)
        m.d.comb += [
            *assign(span, group=first.group, channel=first.channel, y=first.y, x=first.x + done),
            span.slot.eq((column << set_log2) + block.lowest),
            span.count.eq(((count - 1) << set_log2) + block.channels),
        ]
        p = Pipeline(m, reads, self.o)
        span, run, used = p.cut(
            span=span, run=run, used=run_mask(block.lowest, block.channels, self.width)
        )
        is_reading, sizes = p.valid, (1 << bits for bits in range(1, self.bits + 1))
        used = select(m, "used", set_log2 - 1, [used[:n].replicate(self.width // n) for n in sizes])
        found = named(m, "found", Cat(bank.read_data for bank in banks))
        p.finish(Cat(rotate_down(found, run), span, ~used))
        return is_reading


def _position(span: Any) -> Value:
    return Cat(span.group, span.y, span.x, span.slot, span.count)
