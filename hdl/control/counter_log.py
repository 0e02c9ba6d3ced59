"""Counts what each task does, and keeps the counts until the host has read them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl.bus.register_port import RegisterAccess
from openane.hdl.lib.bits import log2, select
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import Queue
from openane.isa.config import CONFIGS, Config
from openane.isa.registers import COUNTERS, LOG_DEPTH, Extra

WIDEST_BEAT = CONFIGS["m1"].bus_bytes

Increments = wiring.Signature({name: Out(range(WIDEST_BEAT + 1)) for name in COUNTERS})
"""What each counter gains in this cycle."""

Logging = wiring.Signature(
    {
        "full": Out(1),  # no task may end until the host takes a record
        "in_step": Out(1),  # a task may end in this cycle
        "settled": Out(1),  # and so may the run
    }
)
_INDEX_BITS = (len(COUNTERS) - 1).bit_length()


class CounterLog(Block):
    """Sum the increments, and start afresh after `task_ends`. Counters stop at their maximum.

    A task's record enters the log two cycles after `task_ends`. In a compact engine the counters
    take turns at one adder, so a task ends only in every twelfth cycle, and its record takes 15.

    Parameters
    ----------
    config
        Says whether the engine is compact.

    Members
    -------
    increments
        What each counter gains in this cycle.
    busy
        A run is under way. Between runs the counters are 0.
    task_ends
        This is the task's last cycle.
    logging
        When tasks and runs may end.
    access
        From the register port. Reads outside the log's registers give 0.
    """

    increments: In(Increments)
    busy: In(1)
    task_ends: In(1)
    logging: Out(Logging)
    access: In(RegisterAccess)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        access = self.access
        enable = Signal()
        level = Signal(range(LOG_DEPTH + 1))
        with m.If(access.write & (access.address == Extra.LOG_ENABLE)):
            m.d.sync += enable.eq(access.write_data)
        pops = named(m, "pops", access.write & (access.address == Extra.LOG_POP) & (level != 0))
        place = access.address >> 2 + _INDEX_BITS
        index = named(m, "index", access.address[2 : 2 + _INDEX_BITS])
        count = self._in_turn if self.config.compact else self._at_once
        adds, word = count(m, enable & (level != LOG_DEPTH), pops, index)
        m.d.sync += level.eq(level + adds - pops)
        m.d.comb += self.logging.full.eq(enable & (level == LOG_DEPTH))

        is_record = (place == Extra.LOG_RECORD >> 2 + _INDEX_BITS) & (index < len(COUNTERS))
        with m.If(registered(m, "reads_record", is_record & (level != 0), access.read)):
            m.d.comb += access.read_data.eq(word)
        with m.Elif(access.address == Extra.LOG_COUNT):
            m.d.comb += access.read_data.eq(level)
        with m.Elif(access.address == Extra.LOG_ENABLE):
            m.d.comb += access.read_data.eq(enable)
        return m

    def _at_once(self, m: Module, keeps: Any, pops: Signal, index: Signal) -> tuple[Any, Any]:
        """Returns when a record is added, and the oldest one's word a cycle after it is read."""
        m.submodules.log = log = Queue(32 * len(COUNTERS), LOG_DEPTH)
        # The increments come from all over the engine, so everything is counted a cycle late.
        ended = Signal()
        closing = Signal()
        was_busy = Signal()
        m.d.sync += [ended.eq(self.task_ends), closing.eq(ended), was_busy.eq(self.busy)]
        totals = [Signal(32, name=name) for name in COUNTERS]
        for name, total in zip(COUNTERS, totals, strict=True):
            gain = Signal.like(getattr(self.increments, name), name=f"{name}_gain")
            grown = named(m, f"{name}_grown", Mux(closing, 0, total) + gain)
            m.d.sync += gain.eq(getattr(self.increments, name))
            m.d.sync += total.eq(Mux(was_busy, grown[:32] | grown[32].replicate(32), 0))
        m.d.comb += [
            *assign(log.i, payload=Cat(totals), valid=closing & keeps),
            log.o.ready.eq(pops),
            *assign(self.logging, in_step=1, settled=1),
        ]
        words = [log.o.payload.word_select(each, 32) for each in range(len(COUNTERS))]
        word = registered(m, "word", select(m, "asked", index, words), self.access.read)
        return log.i.valid, word

    def _in_turn(self, m: Module, keeps: Any, pops: Signal, index: Signal) -> tuple[Any, Any]:
        """Likewise. The totals go round a ring, and each takes what it has gained during the lap.

        Counter n hears of everything n cycles late, so that all close at the same moment of a task.
        """
        count = len(COUNTERS)
        turn = Signal(range(count))
        is_last = named(m, "is_last", turn == count - 1)
        ended = Signal()
        closing = Signal()
        is_kept = Signal()
        m.d.sync += [turn.eq(Mux(is_last, 0, turn + 1)), ended.eq(self.task_ends)]
        with m.If(is_last):
            m.d.sync += closing.eq(ended)
        with m.If(ended):
            m.d.sync += is_kept.eq(keeps)

        gains, cleared = [], [turn]
        for number, name in enumerate(COUNTERS):
            heard, gain = Signal(number + 1, name=f"{name}_heard"), Signal(4, name=f"{name}_gain")
            m.d.sync += heard.eq(Cat(getattr(self.increments, name).any(), heard))
            m.d.sync += gain.eq(Mux(turn == number, 0, gain) + heard[-1])
            gains.append(gain.shift_left(log2(self.config.bus_bytes) * name.endswith("_bytes")))
            cleared += [heard, gain]
        ring = [Signal(32, name=f"total{place}") for place in range(1, count)]
        grown = named(m, "grown", ring[-1] + select(m, "gain", turn, gains))
        newest = registered(m, "newest", Mux(grown[32], 0xFFFFFFFF, grown[:32]))
        was_closing = Signal()
        was_busy = Signal()
        m.d.sync += [was_closing.eq(closing), was_busy.eq(self.busy)]
        m.d.sync += [after.eq(x) for after, x in zip(ring, [newest, *ring], strict=False)]
        with m.If(was_closing | ~was_busy):
            m.d.sync += ring[0].eq(0)
        with m.If(~self.busy):
            m.d.sync += [each.eq(0) for each in (*cleared, *ring)]

        m.submodules.log = log = Memory(shape=32, depth=LOG_DEPTH << _INDEX_BITS, init=[])
        writer = log.write_port()
        reader = log.read_port()
        head = Signal(range(LOG_DEPTH))
        tail = Signal(range(LOG_DEPTH))
        adds = named(m, "adds", was_closing & is_kept & (turn == 0))
        m.d.sync += [head.eq(head + adds), tail.eq(tail + pops)]
        m.d.comb += [
            *assign(writer, en=was_closing & is_kept, data=newest),
            writer.addr.eq(Cat(registered(m, "last_turn", turn), head)),
            *assign(reader, en=self.access.read, addr=Cat(index, tail)),
            self.logging.settled.eq(~Cat(ended, closing, was_closing).any()),
            self.logging.in_step.eq((turn == count - 2) & self.logging.settled),
        ]
        return adds, reader.data
