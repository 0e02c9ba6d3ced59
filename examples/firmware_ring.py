"""A model of the ring through which Apple's driver commands the engine's firmware.

**Decoded and unverified.** The header's six words and the commands' numbers come from the
firmware's log table; on the wire the numbers differ. The bodies and the ring's layout are ours.
"""

import struct
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from openane import InputError, Program, Runtime
from openane.runtime.queues import Buffer, Event, Loaded

RING_BYTES = 4096
_HEADER = struct.Struct("<6I")


class Id(IntEnum):
    LOAD_PROGRAM = 0x3D  # body: a shared program, which gets the header's program number
    CREATE_PROCESS = 0x3F  # the header's process number now runs its program
    PROCEDURE_CALL = 0x41  # body: an event number, then a shared buffer for each port
    COMPLETION_EVENT = 0x50  # from the firmware; body: the event number and a fault's cause or 0


@dataclass(frozen=True)
class Command:
    id: int
    priority: int = 0
    program: int = 0
    process: int = 0
    procedure: int = 0
    body: tuple[int, ...] = ()


class Ring:
    """Commands in a circular buffer, each a header and a body of 32-bit words."""

    def __init__(self, size: int = RING_BYTES) -> None:
        self.memory = bytearray(size)
        self.head = self.tail = 0

    def has_room(self, words: int) -> bool:
        return self.head - self.tail + _HEADER.size + 4 * words <= len(self.memory)

    def put(self, command: Command) -> None:
        if not self.has_room(len(command.body)):
            raise InputError("the ring is full: ring the doorbell first")
        header = (command.priority, command.program, command.process, command.procedure)
        words = (command.id, 4 * len(command.body), *header, *command.body)
        try:
            packed = struct.pack(f"<{len(words)}I", *words)
        except struct.error:
            raise InputError(f"every field must be a 32-bit word, unlike in {command}") from None
        for byte in packed:
            self.memory[self.head % len(self.memory)] = byte
            self.head += 1

    def get(self) -> Command | None:
        if self.head == self.tail:
            return None
        number, size, priority, program, process, procedure = _HEADER.unpack(
            self._take(_HEADER.size)
        )
        body = struct.unpack(f"<{size // 4}I", self._take(size))
        return Command(number, priority, program, process, procedure, body)

    def _take(self, size: int) -> bytes:
        start, self.tail = self.tail, self.tail + size
        return bytes(self.memory[index % len(self.memory)] for index in range(start, self.tail))


class Firmware:
    """Carries out the `commands` on a runtime, and reports each finished call in `events`."""

    def __init__(self, runtime: Runtime) -> None:
        self.commands, self.events = Ring(), Ring()
        self.programs: dict[int, Loaded] = {}
        self._runtime = runtime
        self._shared: dict[int, Program | Buffer] = {}
        self._processes: dict[int, Loaded] = {}
        self._calls: dict[Event, Command] = {}

    def share(self, thing: Program | Buffer) -> int:
        """The word by which a command's body names a program or a buffer."""
        self._shared[len(self._shared) + 1] = thing
        return len(self._shared)

    def doorbell(self) -> None:
        while command := self.commands.get():
            self._obey(command)

    def wait(self) -> Command:
        """The next completion event."""
        while (reply := self.events.get()) is None:
            if not self._calls:
                raise InputError("there is no call to wait for")
            ended = [event for event in self._calls if event.order is not None]
            if not ended:
                self._runtime.poll()
                continue
            event = min(ended, key=lambda each: each.order or 0)
            call, cause = self._calls.pop(event), event.fault.cause if event.fault else 0
            self.events.put(replace(call, id=Id.COMPLETION_EVENT, body=(call.body[0], cause)))
        return reply

    def _obey(self, command: Command) -> None:
        match command.id, command.body:
            case Id.LOAD_PROGRAM, (handle,):
                program = _known(self._shared, handle, "shared object")
                self.programs[command.program] = self._runtime.load(program)
            case Id.CREATE_PROCESS, ():
                self._processes[command.process] = _known(self.programs, command.program, "program")
            case Id.PROCEDURE_CALL, (_, *handles):
                loaded = _known(self._processes, command.process, "process")
                if command.procedure or len(handles) != len(loaded.ports):
                    raise InputError(f"the program has procedure 0 with {len(loaded.ports)} ports")
                buffers = [_known(self._shared, each, "shared object") for each in handles]
                bound = dict(zip(loaded.ports, buffers, strict=True))
                self._calls[self._runtime.submit(loaded, bound, command.priority)] = command
            case _:
                raise InputError(
                    f"no command {command.id:#x} has {len(command.body)} words of body"
                )


def _known(table: dict[int, Any], number: int, kind: str) -> Any:
    if number not in table:
        raise InputError(f"there is no {kind} {number}")
    return table[number]
