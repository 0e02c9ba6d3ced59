"""The queue and the register slice of a compact engine, which take less logic."""

from typing import Any

from amaranth import Cat, Module, Shape, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import LARGEST_REGISTER_QUEUE, Queue, decoupled, fires, has_room
from openane.isa.config import Config

ALL_BITS = -1


class LeanQueue(Block):
    """A `Queue` with the same timing, which counts no level and stores only some bits of an item.

    Parameters
    ----------
    shape
        Of an item.
    depth
        As for `Queue`, but a power of two.
    kept
        A mask of the bits that are stored. The others come out as 0.

    Members
    -------
    i, o
        Items in, and out.
    holds
        Some item has been taken and has not left, even if it does not show yet.
    """

    def __init__(self, shape: Any, depth: int, kept: int = ALL_BITS) -> None:
        self.depth = depth
        self.places = [place for place in range(Shape.cast(shape).width) if kept >> place & 1]
        items = stream.Signature(shape)
        super().__init__({"i": In(items), "o": Out(items), "holds": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        is_ram = self.depth > LARGEST_REGISTER_QUEUE
        m.submodules.storage = storage = Memory(shape=len(self.places), depth=self.depth, init=[])
        writer = storage.write_port()
        reader = storage.read_port(domain="sync" if is_ram else "comb")
        head = Signal(log2(self.depth) + 1)
        tail = Signal(log2(self.depth) + 1)
        meet = named(m, "meet", head[:-1] == tail[:-1])
        has_items = named(m, "has_items", ~meet | (head[-1] != tail[-1]))
        reads = named(m, "reads", has_items & has_room(self.o))
        given, taken = Value.cast(self.i.payload), Value.cast(self.o.payload)
        m.d.comb += [
            self.i.ready.eq(~meet | (head[-1] == tail[-1])),
            *assign(writer, en=fires(self.i), addr=head, data=Cat(given[n] for n in self.places)),
            reader.addr.eq(tail),
            Cat(taken[n] for n in self.places).eq(reader.data),
            self.holds.eq(has_items | self.o.valid),
        ]
        if is_ram:
            m.d.comb += reader.en.eq(reads)
            m.d.sync += self.o.valid.eq(has_items | ~has_room(self.o))
        else:
            m.d.comb += self.o.valid.eq(has_items)
        with m.If(fires(self.i)):
            m.d.sync += head.eq(head + 1)
        with m.If(reads):
            m.d.sync += tail.eq(tail + 1)
        return m


def queue_for(config: Config, shape: Any, depth: int, kept: int = ALL_BITS) -> Any:
    """The build's kind of queue. In a compact one, only the bits that are `kept` can be set."""
    return LeanQueue(shape, depth, kept) if config.compact else Queue(shape, depth)


def low_bits(layout: Any, **widths: int) -> int:
    """The mask of a struct's bits, if the fields that are named have only these widths."""
    return sum(
        (1 << min(field.width, widths.get(name, field.width))) - 1 << field.offset
        for name, field in data.Layout.cast(layout)
    )


def paced(m: Module, config: Config, name: str, source: Any) -> Any:
    """`decoupled`, or in a compact engine `every_other_cycle`."""
    return (every_other_cycle if config.compact else decoupled)(m, name, source)


def every_other_cycle(m: Module, name: str, source: Any) -> Any:
    """`source` two cycles later, with no timing path across, no multiplexer, and half the rate."""
    sink = stream.Signature(source.payload.shape()).create(path=(name,))
    is_full = Signal(name=f"{name}_is_full")
    moves = named(m, f"{name}_moves", has_room(sink))
    waiting = registered(m, f"{name}_waiting", Value.cast(source.payload), fires(source))
    offered = registered(m, f"{name}_offered", waiting, moves & is_full)
    m.d.comb += [source.ready.eq(~is_full), Value.cast(sink.payload).eq(offered)]
    m.d.sync += is_full.eq(fires(source) | (is_full & ~moves))
    with m.If(moves):
        m.d.sync += sink.valid.eq(is_full)
    return sink
