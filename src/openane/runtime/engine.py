"""Running programs on the golden model or on the RTL."""

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import astuple, dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from openane.golden.device import GoldenDevice
from openane.isa.config import Config, load_config
from openane.isa.descriptions import describe
from openane.isa.device import Device
from openane.isa.errors import EngineFault, InputError, caution
from openane.isa.files import PathLike, as_path
from openane.isa.noted_inputs import noted
from openane.isa.program import Program
from openane.isa.registers import COUNTERS, Counters
from openane.runtime.check import check_run, check_tasks
from openane.runtime.driver import Completion, DeviceHung, Driver, Progress
from openane.runtime.inputs import Batch, Inputs, as_input, make_batch
from openane.runtime.loader import LoadedProgram
from openane.runtime.locking import exclusive
from openane.runtime.preflight import check_program
from openane.runtime.state import State
from openane.runtime.troubles import troubled_tasks, warn_of_troubles
from openane.sim.waveforms import Trace

if TYPE_CHECKING:
    from openane.sim.devices import Simulator

BACKENDS = ("rtl", "golden")
BOARD = "fpga"
"""The backend that needs a port, and so cannot be shared out among workers."""
_CHECKED_PROGRAMS = 8


@dataclass(frozen=True)
class Result:
    """What a run gave. Cycles, MACs and counters are totals over a batch."""

    outputs: dict[str, np.ndarray]
    cycles: int | None
    """None on the golden backend."""
    macs: int
    counters: tuple[Counters, ...]
    """One for each task. The golden backend counts only `saturated` and `infinite`."""
    batch: int | None = None


class Engine:
    """One engine. The simulator starts with the first run, after the input is checked.

    Its configuration is "m1" unless `config` names another. A board on `port` knows its own.

    For the RTL, `trace` names an FST file, which `close` finishes, `trace_tasks`, `trace_cycles`
    and `trace_scope` limit it, and `stall_seed` turns on random bus stalls. `progress` is told what
    is going on, or if it is True, that is printed. Threads may share an engine, and then take
    turns. With `warns`, a run gives a `Caution` wherever `openane run` gives a warning.
    """

    def __init__(
        self,
        backend: str = "rtl",
        config: Config | PathLike | None = None,
        *,
        port: str | None = None,
        trace: PathLike | None = None,
        trace_tasks: range | None = None,
        trace_cycles: range | None = None,
        trace_scope: str | Sequence[str] = (),
        stall_seed: int | None = None,
        progress: Callable[[str], None] | bool | None = None,
        warns: bool = True,
    ) -> None:
        if backend not in (*BACKENDS, BOARD):
            raise InputError(
                f"unknown backend {backend!r}: use {' or '.join(BACKENDS)}, or {BOARD}"
            )
        if (backend == BOARD) != (port is not None):
            raise InputError("the fpga backend needs a serial port, and no other backend takes one")
        if trace is not None and backend != "rtl":
            raise InputError("a trace needs the rtl backend: no other shows its signals")
        self._trace = _trace_of(trace, trace_tasks, trace_cycles, trace_scope)
        if stall_seed is not None and not isinstance(stall_seed, Integral):
            raise InputError(f"stall_seed must be a whole number, not {stall_seed!r}")
        stall_seed = None if stall_seed is None else int(stall_seed)
        if isinstance(progress, bool):
            progress = _print_progress if progress else None
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be True or a function of a line, not {progress!r}")
        self._lock, self._warns = threading.RLock(), warns
        self.backend, self.config = backend, load_config("m1" if config is None else config)
        self._stall_seed, self._progress = stall_seed, progress
        self._session: tuple[Device, Driver] | None = None
        self._checked: list[Program] = []
        self._loaded: LoadedProgram | None = None
        self._closed, self._port = False, port
        if port is not None:
            self._connect(port, None if config is None else self.config)

    @exclusive
    def run(self, program: Program, inputs: Inputs, *, check: bool = False) -> Result:
        """Run once, or once for each item if the inputs have an extra leading axis.

        With `check`, every task's result is compared with the golden model's, and so are the
        outputs. The first difference raises a `Mismatch`.
        """
        self._check(program)
        if check and self.backend == "golden":
            raise InputError("a check needs the rtl or fpga backend, to set against the golden one")
        batch = make_batch(program, inputs)
        result = self._run_batch(self.load(program), batch, State(program, {}))
        if check:
            # The check's own runs stay out of the waveform.
            with (
                Engine("golden", self.config, warns=False) as golden,
                self._untraced() if self._trace else nullcontext(self) as engine,
            ):
                check_tasks(engine, golden, program, batch, 0 if batch.size else None)
                check_run(result, golden.run(program, inputs))
        if self._warns:
            warn_of_troubles(program, inputs, result)
        return result

    @exclusive
    def session(self, program: Program, state: Mapping[str, str] | None = None) -> "Session":
        """Load a program once, for many runs. `state` maps inputs to the outputs that feed them.

        State stays on the device from run to run. By default it is what the model declares as
        such. Loading another program ends the session.
        """
        self._check(program)
        pairs = State(program, noted(program.notes, "state") if state is None else state)
        return Session(self, self.load(program), pairs)

    def _run_batch(self, loaded: LoadedProgram, batch: Batch, state: State) -> Result:
        program = loaded.program
        fetched = [each for each in program.outputs if each.name not in state.outputs]
        outputs = {each.name: np.empty((len(batch), *each.shape), each.dtype) for each in fetched}
        cycles, totals = 0, np.zeros((program.task_count, len(COUNTERS)), np.int64)
        for index in range(len(batch)):
            item = batch.item(index)
            for tensor in program.inputs:
                if tensor.name in item:
                    loaded.write(tensor, item[tensor.name])
            label = f"item {index + 1} of {batch.size}, " if batch.size else ""
            done = self.execute(loaded, label=label)
            cycles += done.cycles
            totals += [astuple(each) for each in done.counters]
            for tensor in fetched:
                outputs[tensor.name][index] = loaded.read(tensor)
            state.advance(loaded)
        return Result(
            outputs={name: batch.shape_output(values) for name, values in outputs.items()},
            cycles=cycles if self.backend != "golden" else None,
            macs=len(batch) * sum(task.macs for task in program.tasks),
            counters=tuple(Counters(*row) for row in totals.tolist()),
            batch=batch.size,
        )

    @exclusive
    def load(self, program: Program, *, fill: int = 0) -> LoadedProgram:
        """The first half of `run`: check a program and make it the contents of memory."""
        self._check(program)
        device = self._open()[0]
        if self._trace:
            layers = zip(program.layers, program.tasks, strict=True)
            cast("Simulator", device).name_tasks([name or describe(task) for name, task in layers])
        self._loaded = LoadedProgram(device, program, fill=fill)
        return self._loaded

    @exclusive
    def execute(self, loaded: LoadedProgram, *, label: str = "", first_task: int = 0) -> Completion:
        """The second half: start the program that was loaded last, and wait for it.

        Progress is told `label`, and counts from `first_task` if the request starts there.
        """
        try:
            return self._open()[1].execute(
                loaded.request, self._reporter(loaded, label, first_task)
            )
        except BaseException as error:
            # A device that was left in mid-run cannot take another, so the next run gets a new one.
            if isinstance(error, DeviceHung) or not isinstance(error, EngineFault):
                self._release()
            raise

    @exclusive
    def close(self) -> None:
        self._closed = True
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _untraced(self) -> "Engine":
        return Engine("rtl", self.config, stall_seed=self._stall_seed, progress=self._progress)

    def _check(self, program: Program) -> None:
        if not isinstance(program, Program):
            kind = type(program).__name__
            raise InputError(f"expected a program from openane.load or openane.compile, not {kind}")
        if not any(program is each for each in self._checked):
            check_program(program, self.config)
            self._checked = [program, *self._checked[: _CHECKED_PROGRAMS - 1]]

    def _open(self) -> tuple[Device, Driver]:
        if self._closed:
            raise InputError("this engine is closed")
        if self._session is None and self._port is not None:
            self._connect(self._port, self.config)
        if self._session is None:
            device = GoldenDevice(self.config) if self.backend == "golden" else self._simulator()
            self._session = device, Driver(device)
        return self._session

    def _connect(self, port: str, expected: Config | None) -> None:
        from openane.runtime.board import open_board

        device, self.config = open_board(os.fspath(port), expected)
        self._session = device, Driver(device)

    def _simulator(self) -> Device:
        from openane.sim.devices import open_simulator  # Amaranth is slow to import

        return open_simulator(
            self.config, trace=self._trace, stall_seed=self._stall_seed, progress=self._progress
        )

    def _release(self) -> None:
        opened, self._session, self._loaded = self._session, None, None
        if opened is not None:
            device, _ = opened
            device.close()

    def _reporter(self, loaded: LoadedProgram, label: str, first_task: int) -> Progress | None:
        progress, count = self._progress, loaded.program.task_count
        if progress is None:
            return None

        def report(tasks: int, cycles: int) -> None:
            clock = f", {cycles:,} cycles" if cycles else ""
            progress(f"Running {label}task {min(first_task + tasks + 1, count)} of {count}{clock}")

        return report


def _trace_of(path: PathLike | None, tasks: Any, cycles: Any, scope: Any) -> Trace | None:
    scopes = [scope] if isinstance(scope, str) else scope
    if not isinstance(scopes, list | tuple) or not all(isinstance(each, str) for each in scopes):
        raise InputError(f"trace_scope must be an instance's path or a list of them, not {scope!r}")
    for what, chosen in {"tasks": tasks, "cycles": cycles}.items():
        if not isinstance(chosen, range | None):
            raise InputError(f"trace_{what} must be a range, not {chosen!r}")
        if chosen is not None and path is None:
            raise InputError(f"a range of {what} to trace needs a trace file")
    if scopes and path is None:
        raise InputError("a scope to trace needs a trace file")
    return None if path is None else Trace(as_path(path), tasks, cycles, scopes)


def _print_progress(line: str) -> None:
    print(line, file=sys.stderr)


class Session:
    """A program that stays loaded, with its state. `Engine.session` makes one."""

    def __init__(self, engine: Engine, loaded: LoadedProgram, state: State) -> None:
        self._engine, self._loaded, self._state = engine, loaded, state
        self._lock = engine._lock
        program = loaded.program
        fed = tuple(each for each in program.inputs if each.name not in state.inputs)
        self._stateless = replace(program, inputs=fed)

    @exclusive
    def run(self, inputs: Inputs) -> Result:
        """As `Engine.run`, without the state's inputs and outputs. A batch runs in order."""
        loaded = self._current()
        if isinstance(inputs, Mapping) and (kept := sorted(self._state.inputs.keys() & inputs)):
            raise InputError(f"input {kept[0]!r} is state; set it with the session's write")
        result = self._engine._run_batch(loaded, make_batch(self._stateless, inputs), self._state)
        if self._engine._warns:  # with no model to go by, an infinity may be a mask's
            for text in troubled_tasks(loaded.program, result, minds_infinities=False):
                caution(text)
        return result

    @exclusive
    def read(self, name: str) -> np.ndarray:
        """What the next run will see as this input. State starts out as zeros."""
        return self._current().read(self._state.tensor(name))

    @exclusive
    def write(self, name: str, values: ArrayLike) -> None:
        """Set a state by its input's name, to an array of its shape or to one number."""
        tensor = self._state.tensor(name)
        array = as_input(self._loaded.program, tensor, values, f"state {name!r}")
        if array.ndim and array.shape != tensor.shape:
            raise InputError(f"state {name!r} has shape {tensor.shape}, not {array.shape}")
        self._current().write(tensor, np.broadcast_to(array, tensor.shape))

    def _current(self) -> LoadedProgram:
        if self._engine._loaded is not self._loaded:
            raise InputError("this session has ended: its engine stopped or loaded another program")
        return self._loaded
