"""The Task Manager's own registers, its events, and our extra registers."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.bus.register_port import RegisterAccess
from openane.hdl.control.bit_fields import packed, unpacked
from openane.hdl.control.fault import Fault
from openane.hdl.control.sequencer import Status
from openane.hdl.control.task_queues import Push
from openane.hdl.lib.block import Block
from openane.hdl.lib.lean import queue_for
from openane.hdl.lib.loops import tally
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import fires
from openane.isa.config import Config
from openane.isa.registers import (
    DEFAULT_WATCHDOG,
    EVENT_DEPTH,
    HEALTHY,
    TM,
    Extra,
    constant_registers,
)

Event = data.StructLayout(
    {"cycles": 32, "nid": shapes.NID, "tasks": shapes.TASK_NUMBER, "fault": Fault}
)


class Registers(Block):
    """Everything that the host can address outside the queues and the log. The rest reads as 0.

    A fault stays in the error registers until the next push. The oldest 16 events are kept. Linux
    reads their count again before each, and compares it with how many it has taken. So the count
    includes those that were read, until none is left or the host writes any register.

    Parameters
    ----------
    config
        What the SIZE and OPTIONS registers report.

    Members
    -------
    access
        From the register port. Read data follows in the next cycle.
    pushes
        A run, in the cycle in which PUSH is written.
    runs_waiting
        Some queue holds a run that has not started.
    nid
        Of the run under way.
    status
        From the sequencer.
    watchdog_limit
        As the host wrote it.
    aborting
        From the write of ABORT until no run is under way or waiting.
    irq
        High while an event has not been read, unless it is masked.
    """

    access: In(RegisterAccess)
    pushes: Out(stream.Signature(Push, always_ready=True))
    runs_waiting: In(1)
    nid: In(shapes.NID)
    status: In(Status)
    watchdog_limit: Out(32, init=DEFAULT_WATCHDOG)
    aborting: Out(1)
    irq: Out(1)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        access, status = self.access, self.status

        def written(register: int) -> Any:
            return access.write & (access.address == register)

        plain = (TM.ADDR, TM.INFO, TM.PUSH, TM.TQ_EN, TM.IRQ_EN1, TM.IRQ_ACK, TM.IRQ_EN2)
        stored: dict[int, Any] = {each: Signal(32, name=each.name.lower()) for each in plain}
        irq_mask = Signal()
        stored |= {Extra.WATCHDOG: self.watchdog_limit, Extra.IRQ_MASK: irq_mask}
        for register, value in stored.items():
            with m.If(written(register)):
                m.d.sync += value.eq(access.write_data)

        push, info = self.pushes.p, unpacked(TM.INFO, stored[TM.INFO])
        asked = unpacked(TM.PUSH, access.write_data)
        m.d.comb += [
            self.pushes.valid.eq(written(TM.PUSH) & (info.count != 0)),
            *assign(push, queue=asked.queue, slot=asked.slot, priority=asked.priority),
            *assign(push.run.first, address=stored[TM.ADDR], size=info.size),
            push.run.count.eq(info.count),
        ]
        is_idle = named(m, "is_idle", ~(status.busy | self.runs_waiting))
        aborts = written(Extra.ABORT) & unpacked(Extra.ABORT, access.write_data).on
        m.d.sync += self.aborting.eq((self.aborting | aborts) & ~is_idle)

        cycles = Signal(64)
        was_busy = Signal()
        m.d.sync += was_busy.eq(status.busy)
        next_cycles = named(m, "next_cycles", cycles + 1)
        with m.If(status.busy & ~was_busy):
            m.d.sync += cycles.eq(1)
        with m.Elif(status.busy):
            m.d.sync += cycles.eq(next_cycles)

        fault = Signal(Fault)
        faulty_task = Signal(shapes.TASK_NUMBER)
        committed = Signal(shapes.NID)
        with m.If(written(TM.PUSH)):
            m.d.sync += fault.as_value().eq(0)
        with m.If(status.run_ends):
            m.d.sync += committed.eq(self.nid)
            with m.If(status.fault.cause != 0):
                m.d.sync += [fault.eq(status.fault), faulty_task.eq(status.tasks_finished)]

        m.submodules.events = events = queue_for(self.config, Event, EVENT_DEPTH)
        event_count = Signal(range(EVENT_DEPTH + 1))
        tally(m, event_count, fires(events.i), fires(events.o))
        m.d.comb += [
            events.i.valid.eq(status.run_ends & (event_count != EVENT_DEPTH)),
            *assign(events.i.p, cycles=next_cycles, nid=self.nid),
            *assign(events.i.p, tasks=status.tasks_finished, fault=status.fault),
            events.o.ready.eq(access.read & (access.address == TM.EVT0_WORD3)),
            self.irq.eq(events.o.valid & ~irq_mask),
        ]
        # Without a write, no more can come than the queues hold.
        events_read = Signal(range(4 * EVENT_DEPTH))
        with m.If(access.write | (fires(events.o) & (event_count == 1) & ~fires(events.i))):
            m.d.sync += events_read.eq(0)
        with m.Elif(fires(events.o)):
            m.d.sync += events_read.eq(events_read + 1)

        event = events.o.p
        of_event: dict[int, Any] = {
            TM.EVT0_INFO: packed(m, TM.EVT0_INFO, nid=event.nid),
            TM.EVT0_WORD1: packed(m, TM.EVT0_WORD1, tasks=event.tasks, cause=event.fault.cause),
            TM.EVT0_WORD3: event.fault.detail,
            TM.EVT0_TIME: event.cycles,
        }
        readable = stored | {
            **{register: Mux(events.o.valid, value, 0) for register, value in of_event.items()},
            **constant_registers(self.config),
            TM.EVT0_COUNT: event_count + events_read,
            TM.COMMITTED: packed(m, TM.COMMITTED, nid=committed),
            TM.STATUS: packed(m, TM.STATUS, idle=is_idle),
            TM.ERROR1: Mux(fault.cause, fault.cause, HEALTHY),
            TM.ERROR2: Mux(fault.cause, faulty_task, HEALTHY),
            TM.ERROR3: fault.detail,
            Extra.CYCLES_LOW: cycles[:32],
            Extra.CYCLES_HIGH: cycles[32:],
            Extra.TASK: status.tasks_finished,
            Extra.ABORT: self.aborting,
        }
        with m.If(access.read):
            m.d.sync += access.read_data.eq(0)
            with m.Switch(access.address):
                for register, value in readable.items():
                    with m.Case(int(register)):
                        m.d.sync += access.read_data.eq(value)
        return m
