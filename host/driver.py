"""The Linux driver's register sequence (github.com/eiln/ane), for any `Device`."""

from collections.abc import Callable
from dataclasses import dataclass

from openane.host.faults import describe_fault
from openane.isa.device import Device
from openane.isa.errors import EngineFault
from openane.isa.registers import (
    COUNTERS,
    HEALTHY,
    TM,
    TQ,
    Cause,
    Counters,
    Extra,
    queue_register,
)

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


class Driver:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._read, self._write = device.read_register, device.write_register
        self._write(Extra.LOG_ENABLE, 1)
        self._write(TM.TQ_EN, self._read(TM.TQ_EN) | 0x1000)
        for queue, priority in enumerate(PRIORITIES):
            self._write(queue_register(queue, TQ.PRIORITY), priority)
        self._write(TM.IRQ_EN1, 0x04000000)
        self._write(TM.IRQ_EN2, 6)

    def execute(self, request: Request, progress: Progress | None = None) -> Completion:
        """Run to the end. After an `EngineFault` the device is ready for the next run."""
        self._enqueue(request)
        self._push(request)
        counters = self._poll(request, progress)
        self._drain_events(TM.EVT0_COUNT)
        self._write(TM.IRQ_ACK, self._read(TM.IRQ_ACK) | 2)
        self._drain_events(TM.EVT1_COUNT)
        self._write(queue_register(QUEUE, TQ.STATUS), 0)
        if (cause := self._read(TM.ERROR1)) != HEALTHY:
            task, detail = self._read(TM.ERROR2), self._read(TM.ERROR3)
            raise EngineFault(describe_fault(cause, task, detail), cause, task, detail)
        return Completion(self._cycles(), tuple(counters))

    def _enqueue(self, request: Request) -> None:
        self._write(queue_register(QUEUE, TQ.STATUS), 1)
        for bar, base in enumerate(request.bars):
            self._write(queue_register(QUEUE, TQ.BAR1 + 4 * bar), base)
        self._write(queue_register(QUEUE, TQ.SIZE1), (request.first_words - 1) << 16)
        self._write(queue_register(QUEUE, TQ.ADDR1), request.address)
        self._write(queue_register(QUEUE, TQ.NID1), NID << 8 | 1)

    def _push(self, request: Request) -> None:
        self._write(TM.ADDR, self._read(queue_register(QUEUE, TQ.ADDR1)))
        self._write(TM.INFO, self._read(queue_register(QUEUE, TQ.SIZE1)) | request.task_count)
        self._write(TM.PUSH, QUEUE << 8 | PRIORITIES[QUEUE])

    def _poll(self, request: Request, progress: Progress | None) -> list[Counters]:
        counters: list[Counters] = []
        before, frozen = (0, 0), 0
        while not self._read(TM.STATUS) & 1:
            self._device.wait()
            counters += self._drain_log()
            tasks, cycles = now = len(counters), self._cycles()
            before, frozen = now, frozen + 1 if now == before else 0
            if frozen > FROZEN_POLLS or cycles > request.cycle_limit or tasks > request.task_count:
                message = f"the engine never went idle: gave up in task {tasks}, cycle {cycles:,}"
                raise DeviceHung(message, Cause.WATCHDOG, tasks)
            if progress:
                progress(tasks, cycles)
        return counters + self._drain_log()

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

    def _cycles(self) -> int:
        return self._read(Extra.CYCLES_HIGH) << 32 | self._read(Extra.CYCLES_LOW)
