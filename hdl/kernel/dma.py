"""Kernel DMA: keeps every core's stream buffer filled."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.bus import axi
from openane.hdl.bus.read_port import BEATS_IN_FLIGHT, bus_reads
from openane.hdl.lib.bits import log2, select
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import queue_for
from openane.hdl.lib.loops import take_turns, tally
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import fires
from openane.isa.config import Config

WORDS_A_TURN = 4


def word_bytes(config: Config) -> int:
    """Streams are fetched in aligned words, which hold a whole item if it is taken at once."""
    if config.compact:
        return config.bus_bytes
    return max(config.bus_bytes, 8 if config.expands_serially else 32)


def refills(config: Config) -> wiring.Signature:
    """A stream buffer's side of the DMA."""
    return wiring.Signature(
        {
            "can_take": Out(1),  # there is a next word, and room for it
            "hungry": Out(1),  # and room for a whole turn's
            "next_word": Out(axi.ADDRESS_BITS - log2(word_bytes(config))),
            "asked": In(1),
            "arrives": In(1),
            "data": In(8 * word_bytes(config)),
            "error": In(1),
        }
    )


class KernelDma(Block):
    """Serve the cores in turn, a few words each, so that their reads form bursts.

    It asks for a beat a cycle, and delivers a word one cycle after its last beat.

    Parameters
    ----------
    config
        Gives the cores and the bus width.

    Members
    -------
    buffers
        Each core's stream buffer.
    memory
        Reads the streams.
    pause
        Ask for no new word.
    quiet
        All words that were asked for have arrived.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "buffers": In(refills(config)).array(config.cores),
                "memory": Out(bus_reads(config.bus_bits)),
                "pause": In(1),
                "quiet": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        buffers, memory, requests = self.buffers, self.memory, self.memory.requests
        beats, bus_bits = word_bytes(self.config) // self.config.bus_bytes, self.config.bus_bits
        turn = Signal(range(self.config.cores))
        asked, awaited = self._owners(m)
        served = Signal(range(WORDS_A_TURN))
        beat_asked = Signal(range(beats))
        beat_arrived = Signal(range(beats))

        can_take = select(m, "can_take", turn, [each.can_take for each in buffers])
        word = select(m, "word", turn, [each.next_word for each in buffers])
        in_word = beat_asked != 0
        asks_word = named(m, "asks_word", fires(requests) & (beat_asked == beats - 1))
        m.d.comb += [
            requests.valid.eq(in_word | (can_take & ~self.pause & asked.ready)),
            requests.payload.eq(Cat(beat_asked, word)),
            *assign(asked, valid=fires(requests) & ~in_word, payload=turn),
        ]
        m.d.sync += [beat_asked.eq(beat_asked + fires(requests)), served.eq(served + asks_word)]
        with m.If(~can_take | (asks_word & served.all())):
            m.d.sync += served.eq(0)
            take_turns(m, turn, named(m, "hungry", Cat(each.hungry for each in buffers)))

        gathered = stream.Signature(
            data.StructLayout({"owner": shapes.CORE, "error": 1}), always_ready=True
        ).create()
        contents = Signal(beats * bus_bits, reset_less=True)
        completes = named(m, "completes", memory.arrives & (beat_arrived == beats - 1))
        m.d.comb += awaited.ready.eq(completes)
        m.d.sync += gathered.valid.eq(completes)
        with m.If(memory.arrives):
            m.d.sync += [
                beat_arrived.eq(beat_arrived + 1),
                contents.eq(Cat(contents[bus_bits:], memory.data)),
                gathered.p.owner.eq(awaited.payload),
                gathered.p.error.eq(memory.error | (gathered.p.error & (beat_arrived != 0))),
            ]

        due = Signal(range(BEATS_IN_FLIGHT + 4))
        tally(m, due, fires(asked), gathered.valid)
        m.d.comb += self.quiet.eq(due == 0)
        for core, buffer in enumerate(buffers):
            m.d.comb += assign(
                buffer,
                asked=asks_word & (turn == core),
                arrives=gathered.valid & (gathered.p.owner == core),
                data=contents,
                error=gathered.p.error,
            )
        return m

    def _owners(self, m: Module) -> tuple[Any, Any]:
        """The two ends of the queue that says whose each word is. One core needs none."""
        if self.config.cores == 1:
            nobody = stream.Signature(1)
            asked, awaited = nobody.create(path=("asked",)), nobody.create(path=("awaited",))
            m.d.comb += asked.ready.eq(1)
            return asked, awaited
        m.submodules.owners = owners = queue_for(
            self.config, range(self.config.cores), BEATS_IN_FLIGHT
        )
        return owners.i, owners.o
