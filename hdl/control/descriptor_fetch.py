"""Walks the chain of descriptors, one ahead of the task that is running."""

from typing import Any

from amaranth import Module, Mux, ResetInserter, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl.bus.read_buffer import ReadBuffer
from openane.hdl.bus.read_port import bus_reads
from openane.hdl.control.fault import Fault
from openane.hdl.control.fetch_counter import FetchCounter, Run
from openane.hdl.control.packet_decoder import BarLookup, PacketDecoder
from openane.hdl.control.stream_store import StreamWrites
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import queue_for
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import decoupled, fires
from openane.isa.config import Config
from openane.isa.registers import Cause

WORDS_IN_FLIGHT = 128


class Offer(data.Struct):
    """What comes with the next task's fields."""

    fault: Fault
    final: 1


class DescriptorFetch(Block):
    """Fetch and decode each descriptor of a run, and offer it in `task`.

    Taking an offer frees the decoder, so the next descriptor loads while this task runs. It decodes
    a word a cycle, and makes its offer about ten cycles after the last.

    Parameters
    ----------
    config
        Gives the bus width, and the units that a task may ask for.

    Members
    -------
    runs
        The run to fetch. The block must be reset before the next.
    bars
        Looks up the run's base addresses.
    memory
        Reads the descriptors.
    task, streams
        The fields of the task on offer; see `PacketDecoder`.
    offers
        One for each task, with its fault if it has one.
    """

    def __init__(self, config: Config) -> None:
        self.config, self.bus_bits = config, config.bus_bits
        super().__init__(
            {
                "runs": In(stream.Signature(Run)),
                "bars": Out(BarLookup),
                "memory": Out(bus_reads(config.bus_bits)),
                "task": Out(TaskWires),
                "streams": Out(StreamWrites),
                "offers": Out(stream.Signature(Offer)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        beat_words = self.bus_bits // 32
        beat_shift = log2(self.bus_bits // 8)
        tag = {"index": range(beat_words), "ends_beat": 1, "misaligned": 1, "last": 1, "final": 1}
        taken = named(m, "taken", fires(self.offers))
        decoder = PacketDecoder(self.config)
        m.submodules.counter = counter = FetchCounter()
        m.submodules.tags = tags = queue_for(self.config, data.StructLayout(tag), WORDS_IN_FLIGHT)
        m.submodules.beats = beats = ReadBuffer(
            bus_reads(self.bus_bits), WORDS_IN_FLIGHT // beat_words, is_lean=self.config.compact
        )
        m.submodules.decoder = ResetInserter(taken)(decoder)
        wiring.connect(m, wiring.flipped(self.runs), counter.runs)
        wiring.connect(m, beats.memory, wiring.flipped(self.memory))
        wiring.connect(m, decoder.bars, wiring.flipped(self.bars))
        wiring.connect(m, decoder.task, wiring.flipped(self.task))
        wiring.connect(m, decoder.streams, wiring.flipped(self.streams))

        wanted = counter.words.p
        index = wanted.address[2:beat_shift]
        starts_beat = wanted.first | (index == 0)
        m.d.comb += [
            beats.requests.payload.eq(wanted.address[beat_shift:]),
            beats.requests.valid.eq(counter.words.valid & starts_beat & tags.i.ready),
            counter.words.ready.eq(tags.i.ready & (beats.requests.ready | ~starts_beat)),
            tags.i.valid.eq(fires(counter.words)),
            *assign(tags.i.p, index=index, last=wanted.last, final=wanted.final),
            tags.i.p.ends_beat.eq(wanted.last | index.all()),
            tags.i.p.misaligned.eq(wanted.address[:2] != 0),
        ]

        answers = decoupled(m, "beat", beats.answers)  # block RAM is slow to read
        beat, here = answers.p, tags.o.p
        cause = Mux(here.misaligned, Cause.MISALIGNED, Mux(beat.error, Cause.BUS_READ, 0))
        m.d.comb += [
            decoder.words.valid.eq(tags.o.valid & answers.valid),
            decoder.words.p.value.eq(beat.data.word_select(here.index, 32)),
            *assign(decoder.words.p, last=here.last, cause=cause),
            tags.o.ready.eq(fires(decoder.words)),
            answers.ready.eq(fires(decoder.words) & here.ends_beat),
        ]

        task = decoder.task
        final = Signal()
        chain_ended = Signal()
        with m.If(fires(decoder.words)):
            m.d.sync += final.eq(here.final)
        with m.If(taken):
            m.d.sync += chain_ended.eq(task.eon)
        m.d.comb += [
            self.offers.valid.eq(decoder.done | chain_ended),
            *assign(self.offers.p, fault=decoder.fault, final=final),
            counter.links.valid.eq(taken & ~task.eon & (decoder.fault.cause == 0)),
            counter.links.p.address.eq(task.next_base + task.next_pointer),
            counter.links.p.size.eq(task.next_size),
        ]
        with m.If(chain_ended):
            m.d.comb += self.offers.p.fault.cause.eq(Cause.CHAIN_ENDED)
        return m
