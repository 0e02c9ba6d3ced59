"""The golden model behind the engine's registers, so that the one driver runs it too."""

from collections import deque
from collections.abc import Iterator
from dataclasses import astuple
from functools import lru_cache

import numpy as np

from openane.golden.datapath import Datapath
from openane.golden.fetch import Link, word_addresses
from openane.isa.chains import chain_flaw
from openane.isa.config import Config
from openane.isa.descriptor import DescriptorError, decode
from openane.isa.device import check_access
from openane.isa.errors import EngineFault
from openane.isa.registers import (
    BARS,
    BIT_FIELDS,
    COUNTERS,
    EVENT_DEPTH,
    HEALTHY,
    LOG_DEPTH,
    QUEUES,
    SLOT_REGISTERS,
    SLOTS,
    TM,
    TQ,
    Cause,
    Counters,
    Extra,
    pack,
    queue_register,
    reset_values,
    unpack,
)
from openane.isa.task import Task

_decode = lru_cache(maxsize=4096)(decode)
_QUEUE_STORAGE = [
    *(each for each in TQ if each != TQ.VACANT),
    *(first + 4 * bar for first in (TQ.BAR1, TQ.BAR2) for bar in range(BARS)),
]
_STORAGE = frozenset(
    [TM.ADDR, TM.INFO, TM.PUSH, TM.TQ_EN, TM.IRQ_EN1, TM.IRQ_ACK, TM.IRQ_EN2, Extra.WATCHDOG]
    + [queue_register(queue, offset) for queue in range(QUEUES) for offset in _QUEUE_STORAGE]
)
_FLAGS: dict[int, int] = {
    Extra.LOG_ENABLE: BIT_FIELDS[Extra.LOG_ENABLE]["on"].mask,
    Extra.IRQ_MASK: BIT_FIELDS[Extra.IRQ_MASK]["masked"].mask,
}
_VACANT = {queue_register(queue, TQ.VACANT): queue for queue in range(QUEUES)}


class GoldenDevice:
    """An `isa.device.Device` that has no clock: each `wait` runs one task."""

    def __init__(self, config: Config | None = None) -> None:
        config = config or Config()
        self._datapath = Datapath(config)
        self._running: Iterator[Counters] | None = None
        self._place = (0, 0)  # the running run's queue and slot
        # For each queue, ADDR and INFO by slot, oldest first.
        self._waiting: list[dict[int, tuple[int, dict[str, int]]]] = [{} for _ in range(QUEUES)]
        self._priorities = [0] * QUEUES
        self._events: deque[dict[int, int]] = deque()
        self._events_read = 0  # which the count still includes
        self._log: deque[tuple[int, ...]] = deque()
        self._registers = reset_values(config)

    @property
    def irq(self) -> bool:
        """The level of the interrupt line."""
        return bool(self._events) and not self._fields(Extra.IRQ_MASK)["masked"]

    def read_register(self, offset: int) -> int:
        if 0 <= offset - Extra.LOG_RECORD < 4 * len(COUNTERS) and self._log:
            return self._log[0][(offset - Extra.LOG_RECORD) // 4]
        if (queue := _VACANT.get(offset)) is not None:
            running = [self._place[1]] if self._running and self._place[0] == queue else []
            return SLOTS - len({*self._waiting[queue], *running})
        match offset:
            case TM.STATUS:
                return pack(TM.STATUS, idle=self._running is None)
            case TM.EVT0_COUNT:
                return len(self._events) + self._events_read
            case TM.EVT0_INFO | TM.EVT0_WORD1 if self._events:
                return self._events[0][offset]
            case TM.EVT0_WORD3 if self._events:
                self._events_read = self._events_read + 1 if len(self._events) > 1 else 0
                return self._events.popleft()[offset]
            case Extra.LOG_COUNT:
                return len(self._log)
        return self._registers.get(offset, 0)

    def write_register(self, offset: int, value: int) -> None:
        self._events_read = 0
        if offset in _STORAGE or offset in _FLAGS:
            self._registers[offset] = value & _FLAGS.get(offset, 0xFFFFFFFF)
        if offset == Extra.LOG_POP and self._log:
            self._log.popleft()
        elif offset == Extra.ABORT and unpack(Extra.ABORT, value)["on"]:
            while self._running:
                self._end_run(Cause.ABORTED, 0)
        elif offset == TM.PUSH:
            self._push(**unpack(TM.PUSH, value))

    def map_memory(self, size: int) -> None:
        self._datapath.map_memory(size)

    def read_memory(self, address: int, size: int) -> bytes:
        return self._window(address, size).tobytes()

    def write_memory(self, address: int, data: bytes) -> None:
        self._window(address, len(data))[:] = np.frombuffer(data, np.uint8)

    def wait(self) -> None:
        logging = self._fields(Extra.LOG_ENABLE)["on"]
        if self._running is None or (logging and len(self._log) == LOG_DEPTH):
            return
        cause = detail = 0
        try:
            counters = next(self._running, None)
        except (EngineFault, DescriptorError) as fault:
            counters, cause, detail = None, fault.cause, fault.detail
        if counters is None:
            self._end_run(cause, detail)
            return
        self._registers[Extra.TASK] += 1
        if logging:
            self._log.append(astuple(counters))

    def close(self) -> None:
        self.map_memory(0)

    def _window(self, address: int, size: int) -> np.ndarray:
        check_access(address, size, len(self._datapath.memory))
        return self._datapath.memory[address : address + size]

    def _fields(self, register: TM | Extra) -> dict[str, int]:
        return unpack(register, self.read_register(register))

    def _push(self, queue: int, slot: int, priority: int) -> None:
        self._registers |= {TM.ERROR1: HEALTHY, TM.ERROR2: HEALTHY, TM.ERROR3: 0}
        if (info := self._fields(TM.INFO))["count"]:
            self._waiting[queue].pop(slot, None)
            self._waiting[queue][slot] = self.read_register(TM.ADDR), info
            self._priorities[queue] = priority
            self._start_next()

    def _start_next(self) -> None:
        queues = [queue for queue in range(QUEUES) if self._waiting[queue]]
        if self._running or not queues:
            return
        queue = min(queues, key=self._priorities.__getitem__)
        slot = next(iter(self._waiting[queue]))
        address, info = self._waiting[queue].pop(slot)
        first_bar = queue_register(queue, SLOT_REGISTERS[slot].bars)
        bars = [self.read_register(first_bar + 4 * number) for number in range(BARS)]
        self._place, self._registers[Extra.TASK] = (queue, slot), 0
        self._running = self._walk(address, info["size"] + 1, info["count"], bars)

    def _end_run(self, cause: int, detail: int) -> None:
        if cause:
            task = self._registers[Extra.TASK]
            self._registers |= {TM.ERROR1: cause, TM.ERROR2: task, TM.ERROR3: detail}
        queue, slot = self._place
        register = SLOT_REGISTERS[slot].nid
        nid = unpack(register, self.read_register(queue_register(queue, register)))["nid"]
        self._running, self._registers[TM.COMMITTED] = None, pack(TM.COMMITTED, nid=nid)
        if len(self._events) < EVENT_DEPTH:
            outcome = pack(TM.EVT0_WORD1, tasks=self._registers[Extra.TASK], cause=cause)
            info = pack(TM.EVT0_INFO, nid=nid)
            self._events.append({TM.EVT0_INFO: info, TM.EVT0_WORD1: outcome, TM.EVT0_WORD3: detail})
        self._start_next()

    def _walk(self, address: int, words: int, count: int, bars: list[int]) -> Iterator[Counters]:
        waiting: Task | None = None  # for the task that it is chained to
        for task in self._tasks(Link(address, words - 1), count, bars):
            self._datapath.check(task, bars)
            if (waiting or task.reads_chain) and (flaw := chain_flaw(waiting, task)):
                raise EngineFault(flaw, Cause.BROKEN_CHAIN)
            together, waiting = [*filter(None, [waiting]), task], task if task.feeds_chain else None
            if not waiting:
                yield from self._datapath.run(together, bars)
        if waiting:
            raise EngineFault("the last task's result is chained", Cause.BROKEN_CHAIN)

    def _tasks(self, first: Link, count: int, bars: list[int]) -> Iterator[Task]:
        def follow() -> Link:
            if task.eon:
                raise EngineFault("the chain has ended", Cause.CHAIN_ENDED)
            return Link(bars[task.next_bar] + task.next_pointer, task.next_size)

        for addresses in word_addresses(first, count, follow):
            if addresses[0] % 4:
                raise EngineFault("the descriptor is misaligned", Cause.MISALIGNED)
            if max(addresses) + 4 > len(self._datapath.memory):
                raise EngineFault("the descriptor lies outside memory", Cause.BUS_READ)
            task = _decode(self.read_memory(addresses[0], 4 * len(addresses)))
            yield task
