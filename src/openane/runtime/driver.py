"""The Linux driver's register sequence (github.com/eiln/ane), for any `Device`."""

from collections.abc import Callable
from dataclasses import dataclass

from openane.isa.device import Device
from openane.isa.errors import EngineFault
from openane.isa.program import MAX_TASKS
from openane.isa.registers import (
    COUNTERS,
    HEALTHY,
    SLOT_REGISTERS,
    TM,
    TQ,
    Cause,
    Counters,
    Extra,
    pack,
    queue_register,
    unpack,
)
from openane.runtime.faults import describe_fault

QUEUE = 4
NID = 0x40
PRIORITIES = (1, 2, 3, 4, 5, 6, 0x1E, 0x1F)
FROZEN_POLLS = 1000
"""Polls after which a busy device whose clock and task count both stand still is given up."""

Progress = Callable[[int, int], None]
"""Is told the tasks finished and the cycles taken so far."""


@dataclass(frozen=True)
class Request:
    """One run: the bootstrap descriptor's address and size, and all 32 base addresses."""

    address: int
    first_words: int
    task_count: int
    bars: tuple[int, ...]
    cycle_limit: int = 1 << 40
    """Far more cycles than the run can take; it catches a hang that the watchdog cannot see."""


@dataclass(frozen=True)
class Completion:
    cycles: int
    counters: tuple[Counters, ...]


class DeviceHung(EngineFault):
    """The device never went idle, so it cannot take another run."""


@dataclass(frozen=True)
class Ending:
    nid: int
    fault: EngineFault | None


class Watch:
    """Notices, from one poll to the next, a run that will never end."""

    def __init__(self) -> None:
        self._before, self._frozen = (0, 0), 0

    def check(self, tasks: int, cycles: int, most_cycles: int, most_tasks: int = MAX_TASKS) -> None:
        self._frozen = self._frozen + 1 if (tasks, cycles) == self._before else 0
        self._before = tasks, cycles
        if self._frozen > FROZEN_POLLS or cycles > most_cycles or tasks > most_tasks:
            message = f"the engine never went idle: gave up in task {tasks}, cycle {cycles:,}"
            raise DeviceHung(message, Cause.WATCHDOG, tasks)


class Driver:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._read, self._write = device.read_register, device.write_register
        self._write(Extra.LOG_ENABLE, pack(Extra.LOG_ENABLE, on=1))
        self._write(TM.TQ_EN, self._read(TM.TQ_EN) | 0x1000)
        for queue, priority in enumerate(PRIORITIES):
            self._write(queue_register(queue, TQ.PRIORITY), priority)
        self._write(TM.IRQ_EN1, 0x04000000)
        self._write(TM.IRQ_EN2, 6)

    def execute(self, request: Request, progress: Progress | None = None) -> Completion:
        """Run to the end. After an `EngineFault` the device is ready for the next run."""
        self._enqueue(request)
        self._push(request)
        counters = self._poll(request.cycle_limit, request.task_count, progress)
        self._drain_events(TM.EVT0_COUNT)
        self._write(TM.IRQ_ACK, self._read(TM.IRQ_ACK) | 2)
        self._drain_events(TM.EVT1_COUNT)
        self._write(queue_register(QUEUE, TQ.STATUS), 0)
        if (cause := self._read(TM.ERROR1)) != HEALTHY:
            raise self._recorded_fault(cause)
        return Completion(self.cycles(), tuple(counters))

    def submit(self, request: Request, queue: int, slot: int, nid: int) -> None:
        """Our extension: queue a run in a free slot, even while the engine is busy."""
        self._enqueue(request, queue, slot, nid)
        self._push(request, queue, slot)

    def take_event(self) -> Ending | None:
        """How the oldest run that has not been reported yet ended."""
        if not self._read(TM.EVT0_COUNT):
            return None
        info, outcome, detail = map(self._read, (TM.EVT0_INFO, TM.EVT0_WORD1, TM.EVT0_WORD3))
        ended = unpack(TM.EVT0_WORD1, outcome)
        fault = _fault(ended["cause"], ended["tasks"], detail) if ended["cause"] else None
        return Ending(unpack(TM.EVT0_INFO, info)["nid"], fault)

    def abort(self) -> None:
        """Our extension: end the run under way and all that wait, each with an event.

        Afterwards memory has answered all that it was asked, unless this raises the watchdog's
        fault. The records of the tasks that did finish are dropped.
        """
        self._write(Extra.ABORT, pack(Extra.ABORT, on=1))
        self._poll(Request.cycle_limit, MAX_TASKS)
        if (cause := self._read(TM.ERROR1)) == Cause.WATCHDOG:
            raise self._recorded_fault(cause)

    def mask_interrupt(self, masked: bool) -> None:
        """Our extension: hold the interrupt low. Events are kept, and raise it again later."""
        self._write(Extra.IRQ_MASK, pack(Extra.IRQ_MASK, masked=masked))

    def cycles(self) -> int:
        return self._read(Extra.CYCLES_HIGH) << 32 | self._read(Extra.CYCLES_LOW)

    def _enqueue(self, request: Request, queue: int = QUEUE, slot: int = 0, nid: int = NID) -> None:
        registers = SLOT_REGISTERS[slot]
        self._write(queue_register(queue, TQ.STATUS), 1)
        for bar, base in enumerate(request.bars):
            self._write(queue_register(queue, registers.bars + 4 * bar), base)
        size = pack(TM.INFO, size=request.first_words - 1)  # `_push` copies it there
        self._write(queue_register(queue, registers.size), size)
        self._write(queue_register(queue, registers.address), request.address)
        self._write(queue_register(queue, registers.nid), pack(registers.nid, nid=nid) | 1)

    def _push(self, request: Request, queue: int = QUEUE, slot: int = 0) -> None:
        registers = SLOT_REGISTERS[slot]
        self._write(TM.ADDR, self._read(queue_register(queue, registers.address)))
        size = self._read(queue_register(queue, registers.size))
        self._write(TM.INFO, size | pack(TM.INFO, count=request.task_count))
        self._write(TM.PUSH, pack(TM.PUSH, slot=slot, queue=queue, priority=PRIORITIES[queue]))

    def _poll(
        self, most_cycles: int, most_tasks: int, progress: Progress | None = None
    ) -> list[Counters]:
        """Wait until the engine is idle, and return the records that it has logged."""
        counters: list[Counters] = []
        watch = Watch()
        while not unpack(TM.STATUS, self._read(TM.STATUS))["idle"]:
            self._device.wait()
            counters += self._drain_log()
            tasks, cycles = len(counters), self.cycles()
            watch.check(tasks, cycles, most_cycles, most_tasks)
            if progress:
                progress(tasks, cycles)
        return counters + self._drain_log()

    def _recorded_fault(self, cause: int) -> EngineFault:
        return _fault(cause, self._read(TM.ERROR2), self._read(TM.ERROR3))

    def _drain_log(self) -> list[Counters]:
        records = []
        for _ in range(self._read(Extra.LOG_COUNT)):
            words = [self._read(Extra.LOG_RECORD + 4 * index) for index in range(len(COUNTERS))]
            records.append(Counters(*words))
            self._write(Extra.LOG_POP, 1)
        return records

    def _drain_events(self, count_register: int) -> None:
        drained = 0
        while drained < self._read(count_register):
            for word in range(1, 5):
                self._read(count_register + 4 * word)
            drained += 1


def _fault(cause: int, task: int, detail: int) -> EngineFault:
    return EngineFault(describe_fault(cause, task, detail), cause, task, detail)
