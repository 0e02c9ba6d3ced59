"""Reads an interleaved source a whole set of channels at a time."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl.lib.bits import first_set, log2, select, smaller
from openane.hdl.lib.block import Block
from openane.hdl.lib.loops import has_reached
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import Queue, decoupled, fires
from openane.hdl.tile.spans import SLOT_BITS, Span, Spans, source
from openane.hdl.tile.vectors import run_mask, values
from openane.isa.config import REMEMBERED_SETS, Config

SET_SIZES = (2, 4, 8)
SPANS_IN_FLIGHT = 128
_COUNT_BITS = log2(SPANS_IN_FLIGHT) + 2
_BANKS = SET_SIZES[-1]


class _Pick(data.Struct):
    """Where a span's values will be, once `lines` lines have been filled."""

    line: log2(2 * REMEMBERED_SETS)
    lines: _COUNT_BITS
    lane: log2(_BANKS)
    slot: SLOT_BITS
    count: SLOT_BITS + 1


class Deinterleaver(Block):
    """Fetch a span for all channels of its set, and keep that line for the others.

    It answers a span a cycle from the last eight lines, while it fills up to eight more.
    A line is up to eight rows as they are stored, one in each bank.

    Parameters
    ----------
    config
        Gives the width of a row.
    slots
        Only so many values of a row are built: a power of two.

    Members
    -------
    interleave_log2, fill
        The size of a set, and the padding. They hold still.
    plain
        Spans of one channel in, and their rows out in the same order.
    stored
        Reads runs of neighbours in storage.
    """

    def __init__(self, config: Config, slots: int) -> None:
        self.slots = slots
        super().__init__(
            {
                "interleave_log2": In(2),
                "fill": In(16),
                "plain": In(source(config)),
                "stored": Out(source(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        parts = data.StructLayout({"bank": range(_BANKS), "ends_line": 1})
        m.submodules.picks = picks = Queue(_Pick, SPANS_IN_FLIGHT)
        m.submodules.parts = parts = Queue(parts, SPANS_IN_FLIGHT)
        banks = [
            Memory(shape=16 * self.slots, depth=2 * REMEMBERED_SETS, init=[]) for _ in range(_BANKS)
        ]
        for index, bank in enumerate(banks):
            m.submodules[f"bank{index}"] = bank
        self._fetch(m, decoupled(m, "missing", self._look_up(m, picks.i)), parts.i)
        self._answer(m, picks.o, banks, self._fill(m, parts.o, picks.o, banks))
        return m

    def _look_up(self, m: Module, picks: Any) -> Any:
        """Give each span a line. Returns the stream of those whose line is new."""
        wanted = decoupled(m, "wanted", self.plain.spans)
        missing = Spans.create()
        span, in_set = wanted.p, ((1 << self.interleave_log2) - 1)[: log2(_BANKS)]
        whole = Signal(Span)
        m.d.comb += [whole.eq(span), whole.channel.eq(span.channel ^ (span.channel & in_set))]
        lines = Signal(_COUNT_BITS)
        # An empty span matches the tags as they are after a reset, and needs no line either way.
        tags = [Signal(Span, name=f"tag{n}") for n in range(REMEMBERED_SETS)]
        rounds = Signal(REMEMBERED_SETS)
        matches = named(m, "matches", Cat(tag.as_value() == whole.as_value() for tag in tags))
        is_new = named(m, "is_new", ~matches.any() & (span.count != 0))
        found = named(m, "found", first_set(matches))
        m.d.comb += [
            *assign(missing, valid=wanted.valid & is_new & picks.ready, payload=whole),
            wanted.ready.eq(picks.ready & (missing.ready | ~is_new)),
            picks.valid.eq(fires(wanted)),
            picks.p.line.eq(Mux(is_new, lines, Cat(found, rounds.bit_select(found, 1)))),
            *assign(picks.p, lines=lines + is_new, lane=span.channel & in_set),
            *assign(picks.p, slot=span.slot, count=span.count),
        ]
        with m.If(named(m, "allocates", fires(missing))):
            m.d.sync += lines.eq(lines + 1)
            for index, tag in enumerate(tags):
                with m.If(lines[: log2(REMEMBERED_SETS)] == index):
                    m.d.sync += [tag.eq(whole), rounds[index].eq(lines[log2(REMEMBERED_SETS)])]
        return missing

    def _fetch(self, m: Module, missing: Any, parts: Any) -> None:
        """Ask for a line's rows, each for as many of the span's slots as it can hold."""
        span, asked, spread = missing.p, self.stored.spans, self.interleave_log2
        done = Signal(SLOT_BITS)
        columns_log2 = registered(m, "columns_log2", (log2(self.slots) - spread).as_unsigned())
        columns = named(m, "columns", (1 << columns_log2)[:SLOT_BITS])
        slot = named(m, "slot", (span.slot + done)[:SLOT_BITS])
        column = named(m, "column", slot & (columns - 1)[:SLOT_BITS])
        left = named(m, "left", (span.count - done)[: SLOT_BITS + 1])
        count = named(m, "count", smaller(left, (columns - column)[:SLOT_BITS]))
        m.d.comb += [
            *assign(asked.p, group=span.group, channel=span.channel, y=span.y, x=span.x + done),
            *assign(asked.p, slot=column << spread, count=count << spread),
            asked.valid.eq(missing.valid & parts.ready),
            *assign(parts.p, bank=slot >> columns_log2, ends_line=count == left),
            parts.valid.eq(fires(asked)),
            missing.ready.eq(fires(asked) & (count == left)),
        ]
        with m.If(fires(asked)):
            m.d.sync += done.eq(Mux(count == left, 0, done + count))

    def _fill(self, m: Module, parts: Any, picks: Any, banks: list[Memory]) -> Signal:
        """Store the rows. Returns how many lines are complete."""
        rows = self.stored.rows
        filled = Signal(_COUNT_BITS)
        # The oldest span that is waiting may use any of the lines before its own.
        limit = (picks.p.lines + REMEMBERED_SETS - 1)[:_COUNT_BITS]
        m.d.comb += rows.ready.eq(parts.valid & picks.valid & has_reached(limit, filled))
        m.d.comb += parts.ready.eq(fires(rows))
        m.d.sync += filled.eq(filled + (fires(rows) & parts.p.ends_line))
        for index, bank in enumerate(banks):
            writes = fires(rows) & (parts.p.bank == index)
            writer = bank.write_port()
            m.d.comb += assign(writer, addr=filled, data=rows.payload, en=writes)
        return filled

    def _answer(self, m: Module, picks: Any, banks: list[Memory], filled: Signal) -> None:
        reads = stream.Signature(0).create()
        pick = picks.p
        m.d.comb += reads.valid.eq(picks.valid & has_reached(filled, pick.lines))
        m.d.comb += picks.ready.eq(fires(reads))
        line: list[Value] = []
        for bank in banks:
            reader = bank.read_port()
            m.d.comb += assign(reader, addr=pick.line, en=picks.ready)
            line += values(reader.data)
        p = Pipeline(m, reads, self.plain.rows)
        lane, covered = p.cut(lane=pick.lane, covered=run_mask(pick.slot, pick.count, self.slots))
        p.finish(
            Cat(
                Mux(covered[slot], self._element(m, line, slot, lane), self.fill)
                for slot in range(self.slots)
            )
        )

    def _element(self, m: Module, line: list[Value], slot: int, lane: Any) -> Signal:
        sets = (line[slot * size : (slot + 1) * size] for size in SET_SIZES)
        choices = [select(m, f"of{len(each)}_{slot}", lane, each) for each in sets]
        return select(m, f"element{slot}", self.interleave_log2 - 1, choices)
