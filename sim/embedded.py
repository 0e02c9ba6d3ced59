"""The RTL on Amaranth's own simulator, which needs no outside tool and is slow."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from amaranth.sim import Simulator

from openane.hdl.top import Ane
from openane.isa.config import Config
from openane.isa.device import check_access
from openane.isa.views import MEMORY_ALIGNMENT, round_up
from openane.sim.failures import failed_assertion, silent_register_bus
from openane.sim.recorder import Recorder
from openane.sim.waveforms import Trace
from openane.timing.traffic import memory_bandwidth

CYCLES_PER_WAIT = 256
ACCESS_CYCLES = 1000
DECODE_ERROR = 3


class _Memory:
    """The contents and the timing of sim/memory.h, without its random stalls."""

    def __init__(self, bus: Any, config: Config) -> None:
        self.bytes, self._bus, self._beat = bytearray(), bus, config.bus_bytes
        self._bandwidth, self._budget, self._now = memory_bandwidth(config), 0, 0
        self._latency = config.memory_latency
        self._reads: deque[tuple[int, int, bool]] = deque()  # beats: when due, address, is last
        self._writes: deque[tuple[int, bool]] = deque()
        self._written: deque[tuple[int, int]] = deque()
        self._responses: deque[tuple[int, bool]] = deque()
        self._read_waits = self._writes_first = self._failed = False

    def cycle(self, ctx: Any) -> None:
        """Drive the inputs for this cycle, and act on the handshakes at its end."""
        bus, self._budget = self._bus, min(self._budget, self._beat) + self._bandwidth
        for share in (self._write, self._read)[:: 1 if self._writes_first else -1]:
            share(ctx)
        responds = bool(self._responses) and self._responses[0][0] <= self._now
        ctx.set(bus.bvalid, responds)
        if responds:
            ctx.set(bus.bresp, DECODE_ERROR * self._responses.popleft()[1])
        if ctx.get(bus.arvalid):
            beats = self._burst(ctx.get(bus.araddr), ctx.get(bus.arlen))
            self._reads += [(self._now + self._latency, *beat) for beat in beats]
        if ctx.get(bus.awvalid):
            self._writes += self._burst(ctx.get(bus.awaddr), ctx.get(bus.awlen))
        while self._writes and self._written:
            self._store(*self._writes.popleft(), *self._written.popleft())
        self._now += 1

    def _burst(self, address: int, extra: int) -> list[tuple[int, bool]]:
        return [(address + n * self._beat, n == extra) for n in range(extra + 1)]

    def _read(self, ctx: Any) -> None:
        is_due = bool(self._reads) and self._reads[0][0] <= self._now
        if not self._read_waits and is_due and self._budget >= self._beat:
            _, address, is_last = self._reads.popleft()
            data = self.bytes[address : address + self._beat]
            ctx.set(self._bus.rdata, int.from_bytes(data, "little"))
            ctx.set(self._bus.rresp, 0 if data else DECODE_ERROR)
            ctx.set(self._bus.rlast, is_last)
            self._read_waits = self._writes_first = True
            self._budget -= self._beat
        ctx.set(self._bus.rvalid, self._read_waits)
        self._read_waits &= not ctx.get(self._bus.rready)

    def _write(self, ctx: Any) -> None:
        accepts = ctx.get(self._bus.wvalid) and self._budget >= self._beat
        ctx.set(self._bus.wready, accepts)
        if accepts:
            self._written.append((ctx.get(self._bus.wdata), ctx.get(self._bus.wstrb)))
            self._budget, self._writes_first = self._budget - self._beat, False

    def _store(self, address: int, is_last: bool, data: int, strobes: int) -> None:
        self._failed |= address >= len(self.bytes)
        for index, byte in enumerate(data.to_bytes(self._beat, "little")):
            if strobes >> index & 1 and address < len(self.bytes):
                self.bytes[address + index] = byte
        if is_last:
            self._responses.append((self._now + self._latency, self._failed))
            self._failed = False


class EmbeddedDevice:
    """An `isa.device.Device`. Each call hands one job to the testbench, and runs until it ends."""

    def __init__(self, config: Config, trace: Trace | None = None) -> None:
        self._top = Ane(config)
        self._memory, self._size = _Memory(self._top.m_axi, config), 0
        self._job: Callable[[Any], Awaitable[int]] | None = None
        self._answer, self._failure = 0, ""
        self._simulator = Simulator(self._top)
        self._simulator.add_clock(1e-9)
        self._simulator.add_testbench(self._serve)
        self._recorder = None if trace is None else Recorder(self._simulator, trace)

    def name_tasks(self, names: Sequence[str]) -> None:
        if self._recorder:
            self._recorder.name_tasks(names)

    def read_register(self, offset: int) -> int:
        return self._access({"araddr": offset}, ["ar"], "r")

    def write_register(self, offset: int, value: int) -> None:
        self._access({"awaddr": offset, "wdata": value, "wstrb": 0xF}, ["aw", "w"], "b")

    def map_memory(self, size: int) -> None:
        self._memory.bytes, self._size = bytearray(round_up(size, MEMORY_ALIGNMENT)), size

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes(self._memory.bytes[self._window(address, size)])

    def write_memory(self, address: int, data: bytes) -> None:
        self._memory.bytes[self._window(address, len(data))] = data

    def wait(self) -> None:
        async def run(ctx: Any) -> int:
            for _ in range(CYCLES_PER_WAIT):
                if not ctx.get(self._top.irq):
                    await self._tick(ctx)
            return 0

        self._do(run)

    def close(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.close()

    def _window(self, address: int, size: int) -> slice:
        check_access(address, size, self._size)
        return slice(address, address + size)

    def _access(self, values: dict[str, int], channels: list[str], response: str) -> int:
        bus = self._top.s_axil

        async def access(ctx: Any) -> int:
            for name, value in (values | {f"{each}valid": 1 for each in channels}).items():
                ctx.set(getattr(bus, name), value)
            for _ in range(ACCESS_CYCLES):
                taken = [each for each in channels if ctx.get(getattr(bus, f"{each}ready"))]
                is_answered, answer = ctx.get(getattr(bus, f"{response}valid")), ctx.get(bus.rdata)
                await self._tick(ctx)
                for each in taken:
                    ctx.set(getattr(bus, f"{each}valid"), 0)
                if is_answered:
                    return int(answer)
            raise silent_register_bus()

        return self._do(access)

    def _do(self, job: Callable[[Any], Awaitable[int]]) -> int:
        self._job = job
        while self._job is not None and not self._failure:
            try:
                self._simulator.advance()
            except AssertionError as error:
                self._failure = str(error).removeprefix("Assertion violated: ") or repr(error)
        if self._failure:
            raise failed_assertion(self._failure)
        return self._answer

    async def _tick(self, ctx: Any) -> None:
        self._memory.cycle(ctx)
        if self._recorder:
            self._recorder.cycle(ctx)
        await ctx.tick()

    async def _serve(self, ctx: Any) -> None:
        memory, host = self._top.m_axi, self._top.s_axil
        for ready in (memory.arready, memory.awready, host.rready, host.bready):
            ctx.set(ready, 1)
        while True:
            if self._job is not None:
                self._answer, self._job = await self._job(ctx), None
            await ctx.delay(1e-15)
