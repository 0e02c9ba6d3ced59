"""The eight task queues."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.bus.register_port import RegisterAccess
from openane.hdl.control.bit_fields import unpacked
from openane.hdl.control.fetch_counter import Run
from openane.hdl.control.packet_decoder import BarLookup
from openane.hdl.lib.bits import select
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import fires
from openane.isa.registers import (
    BIT_FIELDS,
    QUEUES,
    SLOT_REGISTERS,
    SLOTS,
    TM,
    TQ,
    TQ_BASE,
    TQ_STRIDE,
    queue_register,
)

PRIORITY_BITS = BIT_FIELDS[TM.PUSH]["priority"].width
PLACES = [(queue, slot) for queue in range(QUEUES) for slot in SLOT_REGISTERS]
"""Every slot of every queue. A place's number has the slot in its lowest bit."""
_PAGE_BITS = 12
"""The queues' registers have a page of addresses to themselves."""


class Push(data.Struct):
    run: Run
    slot: range(SLOTS)
    queue: range(QUEUES)
    priority: PRIORITY_BITS


class TaskQueues(Block):
    """Hold each queue's registers and the runs pushed to its two slots, and hand them out.

    What silicon does with a push while it is busy is unknown. Here (our extension) the run waits
    in its slot. A queue's runs keep their order, and its priority is that of its latest push. The
    lowest priority number goes next, and the lowest queue among equals. A run is never interrupted,
    because only between runs does L2 hold nothing of value.

    Members
    -------
    access
        From the register port. Reads outside the queues' registers give 0.
    pushes
        Runs for the slots.
    runs
        The next run, from the second cycle after the last push or start.
    any_waiting
        Some slot holds a run that has not started.
    running
        The run that was taken last has not ended.
    bars, nid
        Those of that run's slot.
    clearing
        For 656 cycles after a reset, the registers are being set to 0. There must be no access,
        and `access.write_data` must be 0.
    """

    access: In(RegisterAccess)
    pushes: In(stream.Signature(Push, always_ready=True))
    runs: Out(stream.Signature(Run))
    any_waiting: Out(1)
    running: In(1)
    bars: In(BarLookup)
    nid: Out(shapes.NID)
    clearing: Out(1, init=1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        active = Signal(range(len(PLACES)))
        waiting = Signal(len(PLACES))
        self._registers(m, active, named(m, "taken", waiting | (self.running << active)))

        push, place = self.pushes.p, Cat(self.pushes.p.slot, self.pushes.p.queue)
        priorities = [Signal(PRIORITY_BITS, name=f"priority{queue}") for queue in range(QUEUES)]
        newest = Signal(QUEUES)  # the slot of each queue's latest push
        ranks = []
        for queue, priority in enumerate(priorities):
            with m.If(self.pushes.valid & (push.queue == queue)):
                m.d.sync += [priority.eq(push.priority), newest[queue].eq(push.slot)]
            both = waiting.word_select(queue, SLOTS)
            oldest = Mux(both.all(), ~newest[queue], both[1])
            ranks.append(Cat(oldest, Const(queue, range(QUEUES)), priority, ~both.any()))
        while len(ranks) > 1:
            pairs = enumerate(zip(ranks[::2], ranks[1::2], strict=True))
            ranks = [named(m, f"rank{len(ranks)}_{i}", Mux(a < b, a, b)) for i, (a, b) in pairs]

        m.submodules.pushed = pushed = Memory(shape=Run, depth=len(PLACES), init=[])
        writer = pushed.write_port()
        reader = pushed.read_port(domain="comb")
        chosen = Signal.like(active)
        m.d.comb += [
            *assign(writer, en=self.pushes.valid, addr=place, data=push.run),
            reader.addr.eq(chosen),
            self.runs.payload.eq(reader.data),
            self.any_waiting.eq(waiting.any()),
        ]
        # The choice takes a cycle, so there is none just after anything has changed.
        changes = self.pushes.valid | fires(self.runs)
        m.d.sync += [chosen.eq(ranks[0]), self.runs.valid.eq(self.any_waiting & ~changes)]
        with m.If(fires(self.runs)):
            m.d.sync += [active.eq(chosen), waiting.bit_select(chosen, 1).eq(0)]
        with m.If(self.pushes.valid):
            m.d.sync += waiting.bit_select(place, 1).eq(1)
        return m

    def _registers(self, m: Module, active: Signal, taken: Signal) -> None:
        access, words = self.access, QUEUES * TQ_STRIDE // 4
        m.submodules.registers = registers = Memory(shape=32, depth=words, init=[])
        # The engine reads BARs from a copy, so that neither memory needs a third port.
        m.submodules.bar_copy = bar_copy = Memory(shape=32, depth=words, init=[])
        host_reader = registers.read_port()
        bar_reader = bar_copy.read_port()
        word, page = access.address[2:_PAGE_BITS], access.address[_PAGE_BITS:]
        inside = named(m, "inside", (page == TQ_BASE >> _PAGE_BITS) & (word < words))
        cleared = Signal(range(words))
        with m.If(self.clearing):
            m.d.sync += [cleared.eq(cleared + 1), self.clearing.eq(cleared != words - 1)]
        writes = named(m, "writes", self.clearing | (access.write & inside))
        written_word = named(m, "written_word", Mux(self.clearing, cleared, word))
        host_writer = registers.write_port()
        bar_writer = bar_copy.write_port()
        for port in (host_writer, bar_writer):
            m.d.comb += assign(port, en=writes, addr=written_word, data=access.write_data)
        firsts = [(queue_register(queue, slot.bars) - TQ_BASE) // 4 for queue, slot in PLACES]
        nids = [Signal(shapes.NID, name=f"nid{place}") for place in range(len(PLACES))]
        m.d.comb += [
            *assign(host_reader, en=access.read & inside, addr=word),
            access.read_data.eq(Mux(inside, host_reader.data, 0)),
            bar_reader.addr.eq(select(m, "first_bar", active, firsts) + self.bars.number),
            self.bars.address.eq(bar_reader.data),
            self.nid.eq(select(m, "active_nid", active, nids)),
        ]
        for nid, (queue, slot) in zip(nids, PLACES, strict=True):
            with m.If(access.write & (access.address == queue_register(queue, slot.nid))):
                m.d.sync += nid.eq(unpacked(slot.nid, access.write_data).nid)
        with m.Switch(access.address):
            for queue in range(QUEUES):
                with m.Case(queue_register(queue, TQ.VACANT)):
                    first, second = ~taken.word_select(queue, SLOTS)
                    m.d.comb += access.read_data.eq(first + second)
