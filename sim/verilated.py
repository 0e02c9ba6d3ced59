"""The Verilator simulator as a `Device`. No Python runs while the clock does."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path

from openane.isa.config import Config
from openane.isa.device import check_access
from openane.isa.errors import InputError, caution
from openane.isa.registers import ADDRESS_BITS
from openane.sim.failures import BuildFailure, failed_assertion, silent_register_bus
from openane.sim.layouts import View
from openane.sim.waveforms import Waveform, layer_text
from openane.timing.traffic import memory_bandwidth

CYCLES_PER_WAIT = 4096
"""Few enough that the log of counters cannot fill, and that Ctrl-C is answered quickly."""

_NEVER = 1 << 62
_FourCounts = c_uint64 * 4  # a `Selection` or a `View` of waveform.h
_FUNCTIONS = {
    "ane_open": (c_void_p, [c_uint32, c_uint32, c_int64]),
    "ane_close": (None, [c_void_p]),
    "ane_trace": (c_bool, [c_void_p, c_char_p, _FourCounts, c_char_p]),
    "ane_name_tasks": (None, [c_void_p, c_char_p]),
    "ane_trace_error": (c_int, [c_void_p]),
    "ane_end_trace": (c_int, [c_void_p, _FourCounts]),
    "ane_map_memory": (c_void_p, [c_void_p, c_uint64]),
    "ane_read": (c_int64, [c_void_p, c_uint32]),
    "ane_write": (c_int64, [c_void_p, c_uint32, c_uint32]),
    "ane_run": (None, [c_void_p, c_uint32]),
    "ane_failure": (c_char_p, [c_void_p]),
}


class VerilatedDevice:
    def __init__(self, library: Path, config: Config, stall_seed: int | None) -> None:
        try:
            self._library = ctypes.CDLL(str(library))
        except OSError as error:
            raise BuildFailure(f"it could not be loaded: {error}") from None
        for name, (result, arguments) in _FUNCTIONS.items():
            if (function := getattr(self._library, name, None)) is not None:
                function.restype, function.argtypes = result, arguments
        seed = -1 if stall_seed is None else stall_seed % (1 << 63)
        self._open = self._library.ane_open(memory_bandwidth(config), config.memory_latency, seed)
        # A device that is dropped unclosed frees its simulator too, but finishes no waveform.
        self._free = weakref.finalize(self, self._library.ane_close, self._open)
        self._free.atexit = False  # a daemon thread may still be running it
        self.map_memory(0)
        self._waveform: Waveform | None = None

    def record(self, waveform: Waveform) -> None:
        """The library must have been built for the waveform's format."""
        trace = waveform.trace
        # The idle engine shows a task number above all real ones.
        ends = [*_ends(trace.tasks, 1 << 16), *_ends(trace.cycles, _NEVER)]
        path, scopes = os.fsencode(waveform.scratch), "\n".join(trace.scopes).encode()
        self._waveform = waveform
        if not self._library.ane_trace(self._handle, path, _FourCounts(*ends), scopes):
            raise InputError(f"cannot write {trace.path}")

    def name_tasks(self, names: Sequence[str]) -> None:
        if self._waveform:
            self._library.ane_name_tasks(self._handle, "\n".join(map(layer_text, names)).encode())

    def read_register(self, offset: int) -> int:
        return self._answer(self._library.ane_read(self._handle, offset % (1 << ADDRESS_BITS)))

    def write_register(self, offset: int, value: int) -> None:
        self._answer(self._library.ane_write(self._handle, offset % (1 << ADDRESS_BITS), value))

    def map_memory(self, size: int) -> None:
        self._size, self._memory = 0, self._library.ane_map_memory(self._handle, size)
        if not self._memory:
            raise MemoryError
        self._size = size

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes((ctypes.c_char * size).from_address(self._locate(address, size)))

    def write_memory(self, address: int, data: bytes) -> None:
        ctypes.memmove(self._locate(address, len(data)), bytes(data), len(data))

    def wait(self) -> None:
        self._library.ane_run(self._handle, CYCLES_PER_WAIT)
        self._check_assertions()
        if self._waveform and self._library.ane_trace_error(self._handle):
            self.close()  # which raises the error

    def close(self) -> None:
        handle, self._open, self._size = self._open, None, -1
        try:
            if handle is not None and self._waveform:
                self._waveform.finish(lambda: self._end_trace(handle))
        finally:
            self._free()

    def _end_trace(self, handle: int) -> View:
        result = _FourCounts()
        if code := self._library.ane_end_trace(handle, result):
            raise OSError(code, os.strerror(code))
        *view, samples = result
        if not samples and self._waveform and self._waveform.trace.cycles:
            caution("The waveform is empty: nothing that was to be traced ran in those cycles.")
        return View(*view)

    @property
    def _handle(self) -> int:
        if self._open is None:
            raise InputError("this simulator is closed")
        return int(self._open)

    def _locate(self, address: int, size: int) -> int:
        check_access(address, size, self._size)
        return int(self._memory) + address

    def _answer(self, value: int) -> int:
        self._check_assertions()
        if value < 0:
            raise silent_register_bus()
        return value

    def _check_assertions(self) -> None:
        if message := self._library.ane_failure(self._handle):
            raise failed_assertion(message.decode())


def _ends(chosen: range | None, most: int) -> tuple[int, int]:
    return (0, _NEVER) if chosen is None else (min(chosen.start, most), min(chosen.stop, most))
