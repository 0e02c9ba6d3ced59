"""The read half of the AXI4 manager."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl.bus import axi
from openane.hdl.bus.bursts import OpenBurst
from openane.hdl.lib.bits import select
from openane.hdl.lib.block import Block
from openane.hdl.lib.loops import take_turns, tally
from openane.hdl.lib.signals import named
from openane.hdl.lib.streams import Queue, fires

BEATS_IN_FLIGHT = 256


def reads(address_bits: int, data_bits: int) -> wiring.Signature:
    """A reader's side of a memory that answers in order, and cannot be made to wait.

    A reader asks only for what it has room for, so that no reader can block another.
    """
    return wiring.Signature(
        {
            "requests": Out(stream.Signature(address_bits)),
            "arrives": In(1),
            "data": In(data_bits),
            "error": In(1),
        }
    )


def bus_reads(bus_bits: int) -> wiring.Signature:
    """`reads` of whole beats, addressed by their number."""
    return reads(axi.beat_address_bits(bus_bits), bus_bits)


class ReadPort(Block):
    """Serve several readers in turn, joining their consecutive beats into bursts.

    It takes a request a cycle, and up to 16 in a row from one reader. A beat reaches its reader one
    cycle after the bus delivers it.

    Parameters
    ----------
    bus_bits
        The width of a beat.
    names
        Of the readers. The first is served first on an idle port.

    Members
    -------
    bus
        The AR and R channels.
    readers
        For each reader by name: its `bus_reads`.
    waiting
        For each reader by name: some of its beats have not arrived.
    """

    def __init__(self, bus_bits: int, names: Sequence[str]) -> None:
        self.bus_bits, self.names = bus_bits, names
        super().__init__(
            {
                "bus": Out(wiring.Signature(axi.read_channels(bus_bits))),
                "readers": In(wiring.Signature({name: Out(bus_reads(bus_bits)) for name in names})),
                "waiting": Out(wiring.Signature({name: Out(1) for name in names})),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, readers = self.bus, [getattr(self.readers, name) for name in self.names]
        m.submodules.owners = owners = Queue(range(len(readers)), BEATS_IN_FLIGHT)
        burst = OpenBurst(m, bus, "ar", self.bus_bits // 8)

        turn = Signal(range(len(readers)))
        served = Signal(range(axi.LONGEST_BURST))
        asking = named(m, "asking", Cat(reader.requests.valid for reader in readers))
        beat = select(m, "beat", turn, [reader.requests.payload for reader in readers])
        can_accept = named(m, "can_accept", owners.i.ready & burst.can_close)
        accepts = named(m, "accepts", asking.bit_select(turn, 1) & can_accept)
        m.d.comb += [owners.i.valid.eq(accepts), owners.i.payload.eq(turn)]

        with m.If(accepts):
            m.d.sync += served.eq(served + 1)
            with m.If(burst.continues_with(beat)):
                burst.extend(beat)
            with m.Else():
                burst.restart(beat)
        with m.Elif(can_accept):
            burst.close()
        with m.If(can_accept & (~accepts | (served == axi.LONGEST_BURST - 1))):
            m.d.sync += served.eq(0)
            take_turns(m, turn, asking)
        # Resting at the first reader makes a run's timing independent of the run before.
        with m.If(asking == 0):
            m.d.sync += turn.eq(0)

        m.d.comb += [bus.rready.eq(owners.o.valid), owners.o.ready.eq(bus.rvalid)]
        arrived = Signal(self.bus_bits, reset_less=True)
        failed = Signal()
        with m.If(fires(owners.o)):
            m.d.sync += [arrived.eq(bus.rdata), failed.eq(bus.rresp[1])]
        for index, (name, reader) in enumerate(zip(self.names, readers, strict=True)):
            due = Signal(range(BEATS_IN_FLIGHT + 4), name=f"{name}_due")
            m.d.sync += reader.arrives.eq(fires(owners.o) & (owners.o.payload == index))
            tally(m, due, fires(reader.requests), reader.arrives)
            m.d.comb += [
                reader.requests.ready.eq(can_accept & (turn == index)),
                reader.data.eq(arrived),
                reader.error.eq(failed),
                getattr(self.waiting, name).eq(due != 0),
            ]
        return m
