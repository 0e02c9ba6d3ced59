"""What the host sees of an engine: 32-bit registers and a byte memory."""

from typing import Protocol

from openane.isa.errors import InputError


class Device(Protocol):
    """The golden model and every simulator offer this, so one driver serves them all."""

    def read_register(self, offset: int) -> int: ...

    def write_register(self, offset: int, value: int) -> None: ...

    def map_memory(self, size: int) -> None:
        """Replace the memory by `size` zero bytes. The engine gets a bus error outside them."""

    def read_memory(self, address: int, size: int) -> bytes: ...

    def write_memory(self, address: int, data: bytes) -> None: ...

    def wait(self) -> None:
        """Let the engine work for a while, as the driver does between two polls."""

    def close(self) -> None: ...


def check_access(address: int, size: int, mapped: int) -> None:
    """Refuse an access by the host that leaves the `mapped` bytes of a device's memory."""
    if not 0 <= address <= address + size <= mapped:
        raise InputError(f"{size:,} bytes at {address:#x} are outside the device's memory")
