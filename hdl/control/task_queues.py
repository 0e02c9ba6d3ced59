"""The eight task queues."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl.bus.register_port import RegisterAccess
from openane.hdl.control.fetch_counter import Run
from openane.hdl.control.packet_decoder import BarLookup
from openane.hdl.streams import assign, fires, named, select
from openane.isa.registers import QUEUES, TQ, TQ_BASE, TQ_STRIDE, queue_register


class Push(data.Struct):
    run: Run
    queue: range(QUEUES)
    priority: 5


class TaskQueues(wiring.Component):
    """Hold each queue's registers and its pushed run, and hand out the runs by priority.

    What silicon does with a push while it is busy is unknown. Here (our extension) the run waits
    in its queue, and of those waiting the lowest priority number goes next.

    Members
    -------
    access
        Reads outside the queues' registers give 0.
    bars, nid
        Those of the queue whose run was taken last.
    """

    access: In(RegisterAccess)
    pushes: In(stream.Signature(Push, always_ready=True))
    runs: Out(stream.Signature(Run))
    bars: In(BarLookup)
    nid: Out(8)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        access = self.access
        active = Signal(range(QUEUES))
        m.submodules.registers = registers = Memory(
            shape=32, depth=QUEUES * TQ_STRIDE // 4, init=[]
        )
        writer, host_reader = registers.write_port(), registers.read_port()
        offset = named(m, "offset", access.address - TQ_BASE)
        inside = named(m, "inside", (offset >= 0) & (offset < QUEUES * TQ_STRIDE))
        # The engine reads BARs from a copy, so that neither memory needs a third port.
        m.submodules.bar_copy = bar_copy = Memory(shape=32, depth=registers.depth, init=[])
        bar_writer, bar_reader = bar_copy.write_port(), bar_copy.read_port()
        for port in (writer, bar_writer):
            m.d.comb += assign(port, en=access.write & inside, data=access.write_data)
            m.d.comb += port.addr.eq(offset[2:])
        m.d.comb += [
            *assign(host_reader, en=access.read & inside, addr=offset[2:]),
            access.read_data.eq(Mux(inside, host_reader.data, 0)),
            bar_reader.addr.eq(active * (TQ_STRIDE // 4) + TQ.BAR1 // 4 + self.bars.number),
            self.bars.address.eq(bar_reader.data),
        ]

        waiting = [Signal(name=f"waiting{queue}") for queue in range(QUEUES)]
        pushed = [Signal(Push, name=f"pushed{queue}", reset_less=True) for queue in range(QUEUES)]
        nids = [Signal(8, name=f"nid{queue}") for queue in range(QUEUES)]
        ranks = [
            Cat(each.queue, each.priority, ~is_waiting)
            for each, is_waiting in zip(pushed, waiting, strict=True)
        ]
        while len(ranks) > 1:
            pairs = enumerate(zip(ranks[::2], ranks[1::2], strict=True))
            ranks = [named(m, f"rank{len(ranks)}_{i}", Mux(a < b, a, b)) for i, (a, b) in pairs]
        chosen = ranks[0][: len(active)]
        m.d.comb += [
            self.runs.valid.eq(Cat(waiting).any()),
            self.runs.payload.eq(select(m, "run", chosen, [each.run for each in pushed])),
            self.nid.eq(select(m, "active_nid", active, nids)),
        ]
        with m.If(fires(self.runs)):
            m.d.sync += active.eq(chosen)
        for queue in range(QUEUES):
            with m.If(fires(self.runs) & (chosen == queue)):
                m.d.sync += waiting[queue].eq(0)
            with m.If(self.pushes.valid & (self.pushes.p.queue == queue)):
                m.d.sync += [waiting[queue].eq(1), pushed[queue].eq(self.pushes.p)]
            with m.If(access.write & (access.address == queue_register(queue, TQ.NID1))):
                m.d.sync += nids[queue].eq(access.write_data[8:16])
        return m
