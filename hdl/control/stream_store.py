"""In a compact engine, the place and size of each core's coefficient stream are kept in RAM."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign
from openane.isa.task import FIELDS

STORED_FIELDS = ("kernel_offset", "kernel_size")
BLOCK_WORDS = 64
"""Of the kernel DMA's registers, rounded up. A word's index is its place among them."""

StreamWrites = wiring.Signature(
    {"valid": Out(1), "index": Out(range(BLOCK_WORDS)), "value": Out(32)}
)
StreamLookup = wiring.Signature({"index": Out(range(BLOCK_WORDS)), "value": In(32)})
"""`value` is that of the index which was given a cycle earlier."""


def first_index(name: str) -> int:
    """That of core 0's word of a field."""
    return FIELDS[name].address // 4 % BLOCK_WORDS


class StreamStore(Block):
    """Two sets of the kernel DMA's registers: the running task's, and the next one's.

    Members
    -------
    writes
        To the next task's.
    swap
        The next task begins.
    lookup
        Reads the running task's.
    """

    writes: In(StreamWrites)
    swap: In(1)
    lookup: In(StreamLookup)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.words = words = Memory(shape=32, depth=2 * BLOCK_WORDS, init=[])
        writer = words.write_port()
        reader = words.read_port()
        writes = self.writes
        running = Signal()
        m.d.sync += running.eq(running ^ self.swap)
        m.d.comb += [
            *assign(writer, en=writes.valid, addr=Cat(writes.index, ~running), data=writes.value),
            reader.addr.eq(Cat(self.lookup.index, running)),
            self.lookup.value.eq(reader.data),
        ]
        return m
