"""A runtime shaped like Apple's: load a program once, bind buffers, submit, wait for the event."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from openane.isa.config import Config
from openane.isa.device import Device
from openane.isa.errors import EngineFault, InputError
from openane.isa.files import PathLike
from openane.isa.program import Program, Tensor
from openane.isa.registers import QUEUES, SLOTS, Cause, Extra
from openane.isa.views import round_up
from openane.runtime.driver import Driver, Request, Watch
from openane.runtime.engine import Engine
from openane.runtime.inputs import as_input
from openane.runtime.loader import (
    PAGE_BYTES,
    bootstrap_descriptor,
    laid_out,
    read_tensor,
    request_for,
)
from openane.runtime.locking import exclusive
from openane.runtime.preflight import check_program

MEMORY_BYTES = 16 << 20
NORMAL_PRIORITY = 4


@dataclass(frozen=True, eq=False)
class Buffer:
    """Device memory that holds one tensor."""

    _device: Device
    _lock: "RLock"
    _program: Program
    _base: int
    _size: int
    _offset: int
    _tensor: Tensor

    @exclusive
    def write(self, values: ArrayLike) -> None:
        tensor = self._tensor
        array = as_input(self._program, tensor, values, f"the value of {tensor.name!r}")
        if array.squeeze().shape != tuple(size for size in tensor.shape if size != 1):
            raise InputError(f"{tensor.name!r} has shape {tensor.shape}, not {array.shape}")
        raw = laid_out(tensor, array, bytes(tensor.extent))
        self._device.write_memory(self._base + self._offset, raw)

    @exclusive
    def read(self) -> np.ndarray:
        return read_tensor(self._device, self._base + self._offset, self._tensor)


@dataclass(frozen=True, eq=False)
class Loaded:
    """A program whose descriptors and weights are in device memory."""

    program: Program
    _device: Device
    _bases: dict[int, int]
    _bootstrap: int

    @property
    def ports(self) -> dict[str, Tensor]:
        return _ports(self.program)


@dataclass(eq=False)
class Event:
    """Signalled when its run has ended. `order` counts the runs that ended before it."""

    _runtime: "Runtime"
    _request: Request
    order: int | None = None
    fault: EngineFault | None = field(default=None, repr=False)

    def wait(self) -> None:
        """Return when the run has ended, and raise its `EngineFault` if it had one."""
        while self.order is None:
            self._runtime.poll()
        if self.fault:
            raise self.fault


class Runtime:
    """Runs many programs on one engine, by priority. Memory is freed only by `close`."""

    def __init__(
        self,
        backend: str = "rtl",
        config: Config | PathLike | None = None,
        *,
        port: str | None = None,
        memory_bytes: int = MEMORY_BYTES,
    ) -> None:
        if type(memory_bytes) is not int or not PAGE_BYTES <= memory_bytes <= 1 << 32:
            raise InputError(f"memory_bytes must be from 16 KiB to 4 GiB, not {memory_bytes!r}")
        self._engine = Engine(backend, config, port=port)
        self._lock = self._engine._lock
        self.config, self._device = self._engine.config, self._engine._open()[0]
        try:
            self._device.map_memory(memory_bytes)
        except BaseException:
            self.close()  # or a board's port would stay taken
            raise
        self._device.write_register(Extra.LOG_ENABLE, 0)
        self._free, self._end = PAGE_BYTES, memory_bytes
        self._backlog: list[deque[Event]] = [deque() for _ in range(QUEUES)]
        self._staged: dict[int, Event] = {}
        self._ended, self._watch = 0, Watch()

    @exclusive
    def load(self, program: Program) -> Loaded:
        if not isinstance(program, Program):
            raise InputError(f"expected a program, not {type(program).__name__}")
        check_program(program, self.config)
        for tensor in (*program.inputs, *program.outputs):
            if _ports(program)[tensor.name].bar != tensor.bar:
                raise InputError(f"two ports are named {tensor.name!r}, so they cannot be bound")
        bound = {program.bars[tensor.bar].buffer for tensor in _ports(program).values()}
        bases = {
            index: self._place(buffer.size, buffer.data)
            for index, buffer in enumerate(program.buffers)
            if index not in bound
        }
        first = bootstrap_descriptor(program)
        return Loaded(program, self._device, bases, self._place(len(first), first))

    @exclusive
    def buffer(self, loaded: Loaded, name: str) -> Buffer:
        """A new buffer for the input or output `name`."""
        self._check_loaded(loaded)
        if name not in loaded.ports:
            raise InputError(f"there is no port {name!r}; the program has {list(loaded.ports)}")
        tensor = loaded.ports[name]
        pointer = loaded.program.bars[tensor.bar]
        own = loaded.program.buffers[pointer.buffer]
        base = self._place(own.size, own.data)
        size = round_up(own.size, PAGE_BYTES)
        return Buffer(self._device, self._lock, loaded.program, base, size, pointer.offset, tensor)

    @exclusive
    def submit(
        self, loaded: Loaded, buffers: Mapping[str, Buffer], priority: int = NORMAL_PRIORITY
    ) -> Event:
        """Queue a run and return at once. Priority 0 goes first and 7 last."""
        if type(priority) is not int or not 0 <= priority < QUEUES:
            raise InputError(f"a priority is from 0 to {QUEUES - 1}, not {priority!r}")
        self._check_loaded(loaded)
        bases = loaded._bases | self._bind(loaded, buffers)
        event = Event(self, request_for(loaded.program, bases, loaded._bootstrap))
        self._backlog[priority].append(event)
        self._stage()
        return event

    @exclusive
    def poll(self) -> None:
        """Let the engine work for a while, and signal the events of the runs that have ended."""
        driver = self._driver
        self._device.wait()
        self._take_events()
        self._stage()
        if self._staged:
            limit = max(each._request.cycle_limit for each in self._staged.values())
            self._watch.check(self._device.read_register(Extra.TASK), driver.cycles(), limit)

    @exclusive
    def abort(self) -> None:
        """End every run that has not ended. Their events get a fault, and the runtime goes on."""
        try:
            self._driver.abort()
        finally:
            self._take_events()
            for backlog in self._backlog:
                while backlog:
                    fault = EngineFault("the run was aborted before it began", Cause.ABORTED)
                    self._signal(backlog.popleft(), fault)

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _driver(self) -> Driver:
        return self._engine._open()[1]

    def _check_loaded(self, loaded: Loaded) -> None:
        if not isinstance(loaded, Loaded) or loaded._device is not self._device:
            raise InputError("the program must be one that this runtime's `load` has returned")

    def _take_events(self) -> None:
        while ended := self._driver.take_event():
            self._signal(self._staged.pop(ended.nid), ended.fault)

    def _signal(self, event: Event, fault: EngineFault | None) -> None:
        event.order, event.fault = self._ended, fault
        self._ended, self._watch = self._ended + 1, Watch()

    def _place(self, size: int, contents: bytes) -> int:
        base, end = self._free, self._free + round_up(size, PAGE_BYTES)
        if end > self._end:
            raise InputError(
                f"this needs memory_bytes of {end:,}, and the runtime has {self._end:,}"
            )
        self._free = end
        self._device.write_memory(base, contents)
        return base

    def _bind(self, loaded: Loaded, buffers: Mapping[str, Buffer]) -> dict[int, int]:
        program, bases = loaded.program, dict[int, int]()
        if not isinstance(buffers, Mapping):
            raise InputError(f"give a buffer by name for each of the ports {list(loaded.ports)}")
        if set(buffers) != set(loaded.ports):
            raise InputError(f"bind the ports {list(loaded.ports)}, not {list(buffers)}")
        for name, tensor in loaded.ports.items():
            buffer, pointer = buffers[name], program.bars[tensor.bar]
            if not isinstance(buffer, Buffer) or buffer._device is not self._device:
                raise InputError(f"the buffer for {name!r} must be one of this runtime's")
            same = replace(buffer._tensor, name=name, bar=tensor.bar, shape=tensor.shape) == tensor
            is_large = buffer._size >= program.buffers[pointer.buffer].size
            if not (same and is_large and buffer._offset == pointer.offset):
                raise InputError(f"the buffer for {name!r} was made for another shape or layout")
            if bases.setdefault(pointer.buffer, buffer._base) != buffer._base:
                raise InputError(f"{name!r} shares its memory with another port of the program")
        for tensor in program.outputs:
            if list(bases.values()).count(buffers[tensor.name]._base) > 1:
                raise InputError(f"the output {tensor.name!r} needs a buffer of its own")
        return bases

    def _stage(self) -> None:
        """Fill the free slots, so that the engine goes on to the next run without the host."""
        for queue, backlog in enumerate(self._backlog):
            for slot in range(SLOTS):
                nid = 1 + queue * SLOTS + slot
                if backlog and nid not in self._staged:
                    self._staged[nid] = event = backlog.popleft()
                    self._driver.submit(event._request, queue, slot, nid)


def _ports(program: Program) -> dict[str, Tensor]:
    return {tensor.name: tensor for tensor in (*program.inputs, *program.outputs)}
