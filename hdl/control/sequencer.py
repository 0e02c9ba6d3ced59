"""Runs the tasks of a run one after another, and stops cleanly on a fault."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.control.counter_log import Logging
from openane.hdl.control.descriptor_fetch import Offer
from openane.hdl.control.fault import Fault, record
from openane.hdl.control.fetch_counter import Run
from openane.hdl.control.stream_store import StreamLookup
from openane.hdl.control.task_registers import take_fields, take_streams
from openane.hdl.control.task_wires import TaskWires, UnitTasks
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import fires
from openane.isa import rules
from openane.isa.config import Config
from openane.isa.registers import Cause, Waiting
from openane.isa.task import Place

Phase = wiring.Signature(
    {
        "on_cores": Out(1),  # the latest task is for the cores
        "chained": Out(1),  # and runs together with the one before, on the other unit
        "keeping": Out(1),
        "round": Out(shapes.CORE),
        "preparing": Out(1),
        "running": Out(1),
        "done": In(1),
        "cause": In(shapes.CAUSE),
    }
)
"""One step of a task: copying its source into L2, or a round of one unit, or of both in a chain.

The datapath is held in reset while `running` is low. The task and the phase are steady from the
cycle before, in which `preparing` is high.
"""

Activity = wiring.Signature({"progress": Out(1), "waiting": Out(len(Waiting))})
"""Whether anything moved in this cycle, and which blocks have work outstanding."""

Status = wiring.Signature(
    {
        "busy": Out(1),
        "awaiting_descriptor": Out(1),
        "task_ends": Out(1),
        "run_ends": Out(1),
        "tasks_finished": Out(shapes.TASK_NUMBER),
        "fault": Out(Fault),
    }
)

BUS_USERS = Waiting.KERNEL_DMA | Waiting.SOURCE_DMA | Waiting.DESTINATION_DMA
LOG_LATENCY = 3
"""Cycles from the end of a task until `logging.full` has heard of it."""


class Sequencer(Block):
    """Take each task from the descriptor fetch and step the datapath through its phases.

    Every phase starts from reset, so nothing but L2 carries over, and a fault needs no unwinding:
    the sequencer resets the datapath and waits for the bus to answer what was already asked. If
    the bus does not, the watchdog ends the run, and the next run waits for the answers first.

    A task with a chained result waits for the next one. The two then run together, and end one
    after the other, so their counts go to the first.

    Parameters
    ----------
    config
        Gives the cores, and so the rounds of a task, and whether tasks may be chained.

    Members
    -------
    runs
        From the queues; taken while idle.
    fetching
        While low, the descriptor fetch is held in reset.
    starts
        Hands the run to the descriptor fetch, which must take it at once.
    offers, offered
        The next task, and its fields.
    tasks
        The fields of each unit's latest task, from the cycle after its offer is taken.
    phase
        Drives the datapath. It runs from the second cycle after an offer is taken.
    activity
        For the watchdog, and to know when the bus is quiet.
    watchdog_limit
        Cycles without progress that end the run, or 0 for no limit.
    aborting
        End the run as a fault would.
    logging
        Holds back the end of a task.
    streams
        In a compact engine: reads the `StreamStore`, which takes two cycles for each core before
        every phase.
    status
        For the registers and the counters.
    """

    runs: In(stream.Signature(Run))
    fetching: Out(1)
    starts: Out(stream.Signature(Run))
    offers: In(stream.Signature(Offer))
    offered: In(TaskWires)
    tasks: Out(UnitTasks)
    phase: Out(Phase)
    activity: In(Activity)
    watchdog_limit: In(32)
    aborting: In(1)
    logging: In(Logging)
    streams: Out(StreamLookup)
    status: Out(Status)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        phase, status, offer = self.phase, self.status, self.offers.p
        final = Signal()
        feeds = Signal()  # the latest task has a chained result
        was_logged = Signal(LOG_LATENCY)
        m.d.sync += was_logged.eq(Cat(status.task_ends, was_logged))
        datapath_quiet = named(m, "datapath_quiet", (self.activity.waiting & int(BUS_USERS)) == 0)
        bus_quiet = datapath_quiet & ((self.activity.waiting & int(Waiting.DESCRIPTOR_FETCH)) == 0)
        stuck = self._watchdog(m)
        is_prepared: Any = 1
        if self.config.compact:
            base = registered(m, "kernel_base", self.offered.kernel_base, fires(self.offers))
            cores = self.config.cores
            is_prepared = take_streams(m, cores, self.tasks.neural, base, self.streams, phase)

        def stop_if(condition: Any, cause: Any, detail: Any = 0) -> None:
            with m.If(condition):
                record(m, status.fault, cause, detail)
                m.d.sync += phase.running.eq(0)
                m.next = "STOP"

        def watch(datapath: bool = False) -> None:
            stop_if(self.aborting, Cause.ABORTED)
            stop_if(stuck, Cause.WATCHDOG, self.activity.waiting)
            if datapath:
                stop_if(phase.cause != 0, phase.cause)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += self.runs.ready.eq(1)
                with m.If(self.runs.valid):
                    m.d.sync += self.starts.payload.eq(self.runs.payload)
                    m.d.sync += [status.tasks_finished.eq(0), Value.cast(status.fault).eq(0)]
                    m.d.sync += feeds.eq(0)
                    m.next = "CLEAR"
            with m.State("CLEAR"):
                with m.If(bus_quiet):
                    m.d.sync += self.fetching.eq(1)
                    m.next = "START"
                watch()
            with m.State("START"):
                m.d.comb += self.starts.valid.eq(1)
                m.next = "FETCH"
            with m.State("FETCH"):
                m.d.comb += [self.offers.ready.eq(1), status.awaiting_descriptor.eq(1)]
                with m.If(self.offers.valid):
                    m.d.sync += [final.eq(offer.final), phase.round.eq(0)]
                    keeps = self.offered.source1_place == Place.KEEP
                    on_cores = rules.neural(self.offered)
                    m.d.sync += [phase.keeping.eq(keeps), phase.on_cores.eq(on_cores)]
                    m.next = "PREPARE"
                    if self.config.chains:
                        will_feed = rules.feeding_chain(self.offered)
                        m.d.sync += [feeds.eq(will_feed), phase.chained.eq(feeds)]
                        with m.If(will_feed & ~keeps):
                            m.next = "FETCH"
                        is_unmatched = feeds != rules.reading_chain(self.offered)
                        shares_unit = feeds & (on_cores == phase.on_cores)
                        is_broken = is_unmatched | shares_unit | (will_feed & offer.final)
                        stop_if(is_broken, Cause.BROKEN_CHAIN)
                    stop_if(offer.fault.cause != 0, offer.fault.cause, offer.fault.detail)
                watch()
            with m.State("PREPARE"):
                m.d.comb += phase.preparing.eq(1)
                with m.If(is_prepared):
                    m.d.sync += phase.running.eq(1)  # a register: it resets the whole datapath
                    m.next = "RUN"
                if self.config.chains:
                    stop_if(phase.chained & ~self._shapes_match(), Cause.BROKEN_CHAIN)
            with m.State("RUN"):
                with m.If(phase.done):
                    m.d.sync += phase.running.eq(0)
                    m.next = "DRAIN"
                watch(datapath=True)
            with m.State("DRAIN"):
                with m.If(datapath_quiet):
                    m.next = "PREPARE"
                    with m.If(phase.keeping):
                        m.d.sync += phase.keeping.eq(0)
                        with m.If(feeds):
                            m.next = "FETCH"
                    with m.Elif(self._has_next_round()):
                        m.d.sync += phase.round.eq(phase.round + 1)
                    with m.Else():
                        m.next = "LOG"
                watch(datapath=True)
            with m.State("LOG"):
                stop_if(self.aborting & self.logging.full, Cause.ABORTED)
                with m.If(~self.logging.full & self.logging.in_step & (was_logged == 0)):
                    m.d.comb += status.task_ends.eq(1)
                    m.d.sync += status.tasks_finished.eq(status.tasks_finished + 1)
                    m.next = "FETCH"
                    m.d.sync += phase.chained.eq(0)
                    with m.If(phase.chained):
                        m.next = "LOG"
                    with m.Elif(final):
                        m.next = "STOP"
            with m.State("STOP"):
                m.d.sync += self.fetching.eq(0)
                # ABORTED promises a quiet bus, so the watchdog overrules it.
                is_overruled = stuck & (status.fault.cause == Cause.ABORTED)
                gave_up = stuck | (status.fault.cause == Cause.WATCHDOG)
                with m.If(is_overruled):
                    m.d.sync += assign(
                        status.fault, cause=Cause.WATCHDOG, detail=self.activity.waiting
                    )
                with m.Elif(~self.fetching & (bus_quiet | gave_up) & self.logging.settled):
                    m.d.comb += status.run_ends.eq(1)
                    m.next = "IDLE"
        m.d.comb += status.busy.eq(~fsm.ongoing("IDLE"))

        take_fields(m, self.config, self.tasks, self.offered, fires(self.offers))
        return m

    def _shapes_match(self) -> Value:
        """Whether the first task of a chain gives the shape that the second reads."""
        neural, planar = self.tasks.neural, self.tasks.planar
        read = Cat(neural.groups, neural.cin, neural.hin, neural.win)
        given = Cat(neural.groups, neural.cout, neural.hout, neural.wout)
        return Mux(self.phase.on_cores, read, given) == Cat(
            planar.groups, planar.cout, planar.hout, planar.wout
        )

    def _has_next_round(self) -> Value:
        covered = (self.phase.round + 1) * self.config.cores
        uses_cores = self.phase.on_cores | self.phase.chained
        return uses_cores & (covered < (1 << self.tasks.neural.active_ne))

    def _watchdog(self, m: Module) -> Signal:
        still_for = Signal(32)
        stuck = Signal()
        excused = Signal()
        waits_for_host = self.logging.full & ~self.aborting
        m.d.sync += excused.eq(self.activity.progress | waits_for_host | ~self.status.busy)
        m.d.sync += still_for.eq(Mux(excused, 0, still_for + 1))
        expired = (self.watchdog_limit != 0) & (still_for >= self.watchdog_limit)
        m.d.sync += stuck.eq(expired & ~excused)
        return stuck
