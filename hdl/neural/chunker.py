"""Lets several jobs share each stretch of a pass's weights, by parking their sums in between."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.lib.bits import first_set, larger, log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.neural.jobs import jobs
from openane.hdl.neural.plan import Plan
from openane.isa.config import CHUNK_DOUBLINGS, PARKED_JOBS, Config

CHUNK_FIELDS = ("first_summed", "summed", "skipped", "skipped_steps", "resumes", "parks", "place")


class Chunker(Block):
    """Group a pass's jobs into blocks, and take each block through the input channels in chunks.

    Alone, a job uses weights several times faster than memory gives them. A block of up to 16 does
    not, so the lanes need not wait for a whole pass, and a pass that is larger than KMem is fetched
    once for each block and not for each job. Only the first block of a pass that fits is chunked.
    A chunk has a power of two of channels, and the last also takes any rest.

    Parameters
    ----------
    config
        Gives the size of KMem, and so of a chunk.

    Members
    -------
    plan
        What is running.
    sets_up, is_first_pass, slots
        A pass starts in the next cycle; whether it is the round's first; its weights in a step.
    too_large
        The pass does not fit in KMem.
    step, is_last
        A job is taken; the job on offer is the last of its pass.
    chunk
        That job's share of the input channels.
    starts_block
        It is the first of its block, in the first chunk.
    ends_block
        It is the last of its block, in any chunk. If it parks, the block starts again.
    """

    plan: In(Plan)
    sets_up: In(1)
    is_first_pass: In(1)
    slots: In(shapes.CORE_CHANNELS)
    too_large: In(1)
    step: In(1)
    is_last: In(1)
    chunk: Out(jobs(*CHUNK_FIELDS).members["payload"].shape)
    starts_block: Out(1)
    ends_block: Out(1)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, chunk, limit_log2 = self.plan, self.chunk, log2(self.config.chunk_values)
        weights = named(m, "weights", plan.stored_taps * self.slots)
        weights_log2 = len(weights) - first_set(
            Cat(1, (weights - 1)[: len(weights)]), from_top=True
        )
        room_log2 = named(m, "room_log2", limit_log2 - weights_log2)
        is_possible = plan.convolves & ~plan.takes_turns & (room_log2 >= 0)
        is_possible = registered(m, "is_possible", is_possible, self.sets_up)
        weights = registered(m, "channel_weights", weights, self.sets_up)
        most_log2 = registered(m, "most_log2", room_log2[:4], self.sets_up)

        is_first_block = Signal()
        length_log2 = Signal(4)
        first = Signal(shapes.CHANNEL)
        skipped = Signal.like(chunk.skipped)
        skipped_steps = Signal.like(chunk.skipped_steps)
        place = Signal(shapes.PARKING_PLACE)
        next_log2 = named(m, "next_log2", length_log2 + (length_log2 != most_log2))[:4]
        length = named(m, "length", 1 << length_log2)
        left = named(m, "left", (plan.summed_channels - first)[: len(first)])
        is_wanted = is_possible & (is_first_block | self.too_large)
        is_whole = named(m, "is_whole", ~is_wanted | (self.starts_block & self.is_last))
        parks = named(m, "parks", ~is_whole & (left >= length + (1 << next_log2)))
        m.d.comb += [
            self.starts_block.eq((place == 0) & (first == 0)),
            self.ends_block.eq(is_whole | (place == PARKED_JOBS - 1) | self.is_last),
            *assign(chunk, first_summed=first, summed=Mux(parks, length, left), place=place),
            *assign(chunk, skipped=skipped, skipped_steps=skipped_steps),
            *assign(chunk, resumes=first != 0, parks=parks),
        ]

        with m.If(self.sets_up):
            # Nothing has been loaded ahead for the first pass, so it starts with a short chunk.
            head_start = Mux(self.is_first_pass, CHUNK_DOUBLINGS, 0)
            m.d.sync += [is_first_block.eq(1), length_log2.eq(larger(room_log2 - head_start, 0))]
        with m.If(self.step):
            m.d.sync += place.eq(Mux(self.ends_block, 0, place + 1))
            with m.If(self.ends_block & parks):
                m.d.sync += [first.eq(first + length), length_log2.eq(next_log2)]
                m.d.sync += skipped.eq(skipped + (weights << length_log2))
                m.d.sync += skipped_steps.eq(skipped_steps + (plan.stored_taps << length_log2))
            with m.Elif(self.ends_block):
                m.d.sync += [first.eq(0), skipped.eq(0), skipped_steps.eq(0)]
                m.d.sync += [is_first_block.eq(0), length_log2.eq(most_log2)]
        return m
