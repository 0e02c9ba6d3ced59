"""Queues, register slices and handshakes."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, ResetSignal, Shape, Signal, Value
from amaranth.hdl import Assert
from amaranth.lib import fifo, stream
from amaranth.lib.wiring import In, Out

from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import named, without_reset

LARGEST_REGISTER_QUEUE = 8


class Queue(Block):
    """A first-in, first-out queue between two streams. Deep ones map to RAM.

    One item a cycle each way. An item shows on `o` one cycle after it is taken, or two from RAM.

    Parameters
    ----------
    shape
        Of an item.
    depth
        Items that it holds. Above 8 it is a RAM, and holds one more in its output register.

    Members
    -------
    i, o
        Items in, and out.
    """

    def __init__(self, shape: Any, depth: int) -> None:
        self.width, self.depth = Shape.cast(shape).width, depth
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        if self.depth <= LARGEST_REGISTER_QUEUE:
            storage: Any = fifo.SyncFIFO(width=self.width, depth=self.depth)
        else:
            # One entry is the output register, so this makes the RAM itself `depth` deep.
            storage = fifo.SyncFIFOBuffered(width=self.width, depth=self.depth + 1)
        m.submodules.fifo = storage
        m.d.comb += [
            storage.w_data.eq(self.i.payload),
            storage.w_en.eq(self.i.valid),
            self.i.ready.eq(storage.w_rdy),
            Value.cast(self.o.payload).eq(storage.r_data),
            self.o.valid.eq(storage.r_rdy),
            storage.r_en.eq(self.o.ready),
        ]
        return m


def decoupled(m: Module, name: str, source: Any) -> Any:
    """`source` a cycle later, with registers on every wire, so that no timing path crosses it."""
    sink = stream.Signature(source.payload.shape()).create(path=(name,))
    spare = Signal(len(Value.cast(sink.payload)), name=f"{name}_spare", reset_less=True)
    is_full = Signal(name=f"{name}_is_full")
    moves = named(m, f"{name}_moves", has_room(sink))
    m.d.comb += source.ready.eq(~is_full)
    m.d.sync += is_full.eq(~moves & (is_full | source.valid))
    with m.If(moves):
        m.d.sync += sink.valid.eq(is_full | source.valid)
    with m.If(named(m, f"{name}_keeps", source.valid & ~is_full)):
        m.d.sync += spare.eq(source.payload)
    with m.If(named(m, f"{name}_loads", moves & (is_full | source.valid))):
        m.d.sync += Value.cast(without_reset(sink.payload)).eq(Mux(is_full, spare, source.payload))
    return sink


def fires(port: Any) -> Value:
    """Whether a stream transfers in this cycle."""
    return port.valid & port.ready


def has_room(port: Any) -> Value:
    """Whether the register that drives a stream can be loaded in this cycle."""
    return ~port.valid | port.ready


def forward(m: Module, source: Any, sink: Any) -> None:
    """Join two streams. Unlike `wiring.connect`, this may stand under a condition."""
    m.d.comb += [
        sink.payload.eq(source.payload),
        sink.valid.eq(source.valid),
        source.ready.eq(sink.ready),
    ]


def fork(m: Module, name: str, source: Any, sinks: Sequence[Any]) -> None:
    """The handshakes that give each item of `source` to all `sinks`, to each when it is ready."""
    sent = Signal(len(sinks), name=f"{name}_sent")
    settled = named(m, f"{name}_settled", sent | Cat(sink.ready for sink in sinks))
    m.d.comb += [
        sink.valid.eq(source.valid & ~done) for sink, done in zip(sinks, sent, strict=True)
    ]
    m.d.comb += source.ready.eq(settled.all())
    with m.If(source.valid):
        m.d.sync += sent.eq(Mux(source.ready, 0, settled))


def never_refuses(m: Module, sink: Any, name: str) -> None:
    """Assert that the queue `name`, whose input is `sink`, has room whenever it is written."""
    # Until its reset has acted, a block may be in any state.
    m.d.sync += Assert(sink.ready | ~sink.valid | ResetSignal(), f"{name} overflowed")
