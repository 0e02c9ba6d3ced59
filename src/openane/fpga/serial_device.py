"""A board at the other end of a serial port, as a `Device`."""

import os
import struct
import time
from contextlib import suppress
from typing import Any

from openane.fpga import protocol
from openane.fpga.protocol import HEADER, MOST_WORDS, Operation, Status
from openane.isa.device import check_access
from openane.isa.errors import EngineFault, InputError, ToolError

ATTEMPTS = 8
GREETINGS = 3
PATIENCE = 0.5
"""Seconds to wait for an answer. Each retry of a request waits as much longer."""
POLL_SECONDS = 0.002
_LONGEST_FRAME = 2 * 4 * (MOST_WORDS + 2)


class SerialDevice:
    """Opening it resets the engine.

    `capacity` is the bytes of memory, and `retries` counts requests that had to be sent again.
    """

    def __init__(self, port: str) -> None:
        self._name, self._port = port, _open(port)
        self._sequence, self._received, self._size, self.retries = 0, b"", 0, 0
        try:
            self.capacity = self._greet()
        except BaseException:
            self.close()
            raise

    def read_register(self, offset: int) -> int:
        return int.from_bytes(self._ask(Operation.READ_REGISTERS, offset, 1), "little")

    def write_register(self, offset: int, value: int) -> None:
        self._ask(Operation.WRITE_REGISTERS, offset, 1, struct.pack("<I", value & 0xFFFFFFFF))

    def map_memory(self, size: int) -> None:
        if size >= self.capacity:
            raise InputError(
                f"this needs {size:,} bytes of memory, but the board has {self.capacity:,}"
            )
        self._ask(Operation.MAP_MEMORY, size + -size % 4, 0)
        self._size = size

    def read_memory(self, address: int, size: int) -> bytes:
        check_access(address, size, self._size)
        first, end = address // 4, -(-(address + size) // 4)
        return self.read_words(4 * first, end - first)[address % 4 :][:size]

    def write_memory(self, address: int, data: bytes) -> None:
        check_access(address, len(data), self._size)
        # The link moves whole words, so the bytes around the ends are read and written back.
        if before := address % 4:
            data, address = self.read_memory(address - before, before) + data, address - before
        if partial := len(data) % 4:
            data = bytes(data) + self.read_words(address + len(data) - partial, 1)[partial:]
        self.write_words(address, data)

    def read_words(self, address: int, count: int) -> bytes:
        """This and `write_words` reach all of memory, even what the engine was not given."""
        return b"".join(
            self._ask(Operation.READ_MEMORY, address + 4 * word, min(MOST_WORDS, count - word))
            for word in range(0, count, MOST_WORDS)
        )

    def write_words(self, address: int, data: bytes) -> None:
        for start in range(0, len(data), 4 * MOST_WORDS):
            part = bytes(data[start : start + 4 * MOST_WORDS])
            self._ask(Operation.WRITE_MEMORY, address + start, len(part) // 4, part)

    def wait(self) -> None:
        time.sleep(POLL_SECONDS)

    def close(self) -> None:
        self._port.close()

    def _greet(self) -> int:
        try:
            answer = self._ask(Operation.HELLO, 0, 2)
        except EngineFault:
            raise InputError(
                f"nothing on {self._name} answers as an openane board. Is it the right port, "
                "and has the board got the bitstream from `openane fpga build`?"
            ) from None
        version, capacity = struct.unpack("<II", answer)
        if version != protocol.VERSION:
            raise InputError(
                f"the bitstream on {self._name} speaks version {version} of the link, and this "
                f"release version {protocol.VERSION}. Build it again with `openane fpga build`"
            )
        return int(capacity)

    def _ask(self, operation: Operation, address: int, count: int, data: bytes = b"") -> bytes:
        self._sequence = (self._sequence + 1) % 256
        header = HEADER.pack(operation, self._sequence, count)
        request = protocol.frame(header + struct.pack("<I", address & 0xFFFFFFFF) + data)
        attempts = GREETINGS if operation == Operation.HELLO else ATTEMPTS
        try:
            for attempt in range(1, attempts + 1):
                self._port.write(request)
                deadline = time.monotonic() + attempt * PATIENCE
                answer = self._answer(count, 0 if data else 4 * count, deadline)
                if answer is not None:
                    return answer
                self.retries += 1
        except OSError as error:
            raise EngineFault(f"the link to the board on {self._name} is lost: {error}") from None
        raise EngineFault(f"the board on {self._name} gave no good answer in {attempts} attempts")

    def _answer(self, count: int, size: int, deadline: float) -> bytes | None:
        """The data of this request's answer. Damaged frames and late ones are passed over."""
        while time.monotonic() < deadline:
            self._received += self._port.read(self._port.in_waiting or 1)
            *frames, rest = self._received.split(bytes([protocol.END]))
            self._received = rest[-_LONGEST_FRAME:]
            for contents in filter(None, map(protocol.contents_of, frames)):
                header, data = HEADER.unpack_from(contents), contents[HEADER.size :]
                if header == (Status.WAS_RESET, self._sequence, count):
                    raise EngineFault(f"the board on {self._name} was reset while it was in use")
                if header == (Status.DONE, self._sequence, count) and len(data) == size:
                    return data
        return None


def _open(name: str) -> Any:
    try:
        import serial
        from serial.tools.list_ports import comports
    except ImportError:
        raise ToolError(
            "pyserial was not found. Get it with `pip install 'openane[fpga]'`"
        ) from None
    try:
        port = serial.Serial(name, protocol.BAUD, timeout=0.02, write_timeout=5, exclusive=True)
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None)
        reason = os.strerror(number) if number else "it is no serial port that works at 3 Mbaud"
        if "exclusively lock" in str(error):
            reason = "another program is using it"
        found = ", ".join(each.device for each in comports()) or "none"
        raise InputError(f"cannot open the port {name}: {reason}. Ports found: {found}") from None
    # Otherwise a USB adapter holds each short answer back for 16 ms.
    with suppress(AttributeError, OSError, ValueError, NotImplementedError):
        port.set_low_latency_mode(True)
    return port
