"""The Task Manager: from the host's register writes to one decoded task at a time."""

from typing import Any

from amaranth import Cat, Module, ResetInserter
from amaranth.lib.wiring import In, Out, connect, flipped

from openane.hdl import shapes
from openane.hdl.bus.read_port import bus_reads
from openane.hdl.bus.register_port import Lite, RegisterPort
from openane.hdl.control.counter_log import CounterLog, Increments
from openane.hdl.control.descriptor_fetch import DescriptorFetch
from openane.hdl.control.registers import Registers
from openane.hdl.control.sequencer import Activity, Phase, Sequencer
from openane.hdl.control.stream_store import StreamStore
from openane.hdl.control.task_queues import TaskQueues
from openane.hdl.control.task_wires import UnitTasks
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named
from openane.hdl.lib.streams import fires
from openane.isa.config import Config


class TaskManager(Block):
    """Joins the register port, the queues, the descriptor fetch, the sequencer and the log.

    It adds cycles and descriptor stalls to the datapath's `increments`, and counts every cycle with
    no other explanation as an output stall. See `Sequencer` for the timing of a task.

    Parameters
    ----------
    config
        Passed on to its parts.

    Members
    -------
    host
        The AXI4-Lite subordinate.
    irq
        High while an event has not been read, unless it is masked.
    memory
        Reads the descriptors.
    tasks, phase
        What the datapath is to do.
    task_number
        For waveforms. The top bit is set while the engine is idle.
    activity
        For the watchdog.
    increments
        What the rest of the engine counts.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "host": In(Lite),
                "irq": Out(1),
                "memory": Out(bus_reads(config.bus_bits)),
                "tasks": Out(UnitTasks),
                "task_number": Out(shapes.TASK_NUMBER.width + 1),
                "phase": Out(Phase),
                "activity": In(Activity),
                "increments": In(Increments),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.port = port = RegisterPort()
        m.submodules.registers = registers = Registers(self.config)
        m.submodules.queues = queues = TaskQueues()
        m.submodules.sequencer = sequencer = Sequencer(self.config)
        m.submodules.counters = counters = CounterLog(self.config)
        fetch = DescriptorFetch(self.config)
        m.submodules.fetch = ResetInserter(named(m, "fetch_rests", ~sequencer.fetching))(fetch)

        connect(m, flipped(self.host), port.bus)
        access = port.access
        for block in (registers, queues, counters):
            m.d.comb += [
                *assign(block.access, address=access.address, read=access.read),
                *assign(block.access, write=access.write, write_data=access.write_data),
            ]
        read_data = registers.access.read_data | queues.access.read_data | counters.access.read_data
        m.d.comb += [access.read_data.eq(read_data), port.pause.eq(queues.clearing)]

        connect(m, registers.pushes, queues.pushes)
        connect(m, queues.runs, sequencer.runs)
        connect(m, sequencer.starts, fetch.runs)
        connect(m, fetch.bars, queues.bars)
        connect(m, fetch.memory, flipped(self.memory))
        # In the first cycle of its reset it could still ask, after the bus was found quiet.
        m.d.comb += self.memory.requests.valid.eq(fetch.memory.requests.valid & sequencer.fetching)
        connect(m, fetch.offers, sequencer.offers)
        connect(m, fetch.task, sequencer.offered)
        connect(m, sequencer.tasks, flipped(self.tasks))
        connect(m, sequencer.phase, flipped(self.phase))
        connect(m, flipped(self.activity), sequencer.activity)
        connect(m, sequencer.status, registers.status)
        connect(m, flipped(self.increments), counters.increments)
        connect(m, counters.logging, sequencer.logging)
        if self.config.compact:
            m.submodules.streams = streams = StreamStore()
            connect(m, fetch.streams, streams.writes)
            connect(m, sequencer.streams, streams.lookup)
            m.d.comb += streams.swap.eq(fires(fetch.offers))

        status, counted = sequencer.status, self.increments
        explained = Cat(counted.compute_cycles, counted.kernel_stalls, counted.input_stalls).any()
        m.d.comb += [
            *assign(registers, runs_waiting=queues.any_waiting, nid=queues.nid),
            queues.running.eq(status.busy),
            *assign(
                sequencer, watchdog_limit=registers.watchdog_limit, aborting=registers.aborting
            ),
            *assign(counters, busy=status.busy, task_ends=status.task_ends),
            *assign(counters.increments, cycles=1, descriptor_stalls=status.awaiting_descriptor),
            counters.increments.output_stalls.eq(~explained & ~status.awaiting_descriptor),
            self.task_number.eq(Cat(status.tasks_finished, ~status.busy)),
            self.irq.eq(registers.irq),
        ]
        return m
