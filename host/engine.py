"""Running programs on the golden model or on the RTL."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from openane.golden.device import GoldenDevice
from openane.host.driver import Completion, DeviceHung, Driver, Progress
from openane.host.inputs import Inputs, make_batch
from openane.host.loader import LoadedProgram
from openane.host.preflight import check_program
from openane.isa.config import Config, load_config
from openane.isa.device import Device
from openane.isa.errors import EngineFault, InputError
from openane.isa.files import PathLike
from openane.isa.program import Program
from openane.isa.registers import COUNTERS, Counters

BACKENDS = ("rtl", "golden")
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
    """One engine of one size. The simulator starts with the first run, after the input is checked.

    For the RTL, `trace` names an FST file, which `close` finishes, `trace_tasks` limits it to some
    tasks, and `stall_seed` turns on random bus stalls. `progress` is told what is going on.
    """

    def __init__(
        self,
        backend: str = "rtl",
        config: Config | PathLike = "m1",
        *,
        trace: PathLike | None = None,
        trace_tasks: range | None = None,
        stall_seed: int | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        if backend not in BACKENDS:
            raise InputError(f"unknown backend {backend!r}: use {' or '.join(BACKENDS)}")
        if trace is not None and backend != "rtl":
            raise InputError("a trace needs the rtl backend: the golden model has no signals")
        if trace_tasks is not None and trace is None:
            raise InputError("a range of tasks to trace needs a trace file")
        self.backend, self.config = backend, load_config(config)
        self._trace = None if trace is None else Path(trace)
        self._trace_tasks, self._stall_seed, self._progress = trace_tasks, stall_seed, progress
        self._session: tuple[Device, Driver] | None = None
        self._checked: list[Program] = []
        self._closed = False

    def run(self, program: Program, inputs: Inputs) -> Result:
        """Run once, or once for each item if the inputs have an extra leading axis."""
        self._check(program)
        batch = make_batch(program, inputs)
        loaded = self.load(program)
        outputs = {each.name: np.empty((len(batch), *each.shape), "f2") for each in program.outputs}
        cycles, totals = 0, np.zeros((program.task_count, len(COUNTERS)), np.int64)
        for index in range(len(batch)):
            item = batch.item(index)
            for tensor in program.inputs:
                loaded.write(tensor, item[tensor.name])
            label = f"item {index + 1} of {batch.size}, " if batch.size else ""
            done = self.execute(loaded, label=label)
            cycles += done.cycles
            totals += [astuple(each) for each in done.counters]
            for tensor in program.outputs:
                outputs[tensor.name][index] = loaded.read(tensor)
        return Result(
            outputs={name: batch.shape_output(values) for name, values in outputs.items()},
            cycles=cycles if self.backend == "rtl" else None,
            macs=len(batch) * sum(task.macs for task in program.tasks),
            counters=tuple(Counters(*row) for row in totals.tolist()),
            batch=batch.size,
        )

    def load(self, program: Program, *, fill: int = 0) -> LoadedProgram:
        """The first half of `run`: check a program and make it the contents of memory."""
        self._check(program)
        return LoadedProgram(self._open()[0], program, fill=fill)

    def execute(self, loaded: LoadedProgram, *, label: str = "") -> Completion:
        """The second half: start the program that was loaded last, and wait for it."""
        try:
            return self._open()[1].execute(loaded.request, self._reporter(loaded, label))
        except BaseException as error:
            # A device that was left in mid-run cannot take another, so the next run gets a new one.
            if isinstance(error, DeviceHung) or not isinstance(error, EngineFault):
                self._release()
            raise

    def close(self) -> None:
        self._closed = True
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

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
        if self._session is None:
            device = GoldenDevice(self.config) if self.backend == "golden" else self._simulator()
            self._session = device, Driver(device)
        return self._session

    def _simulator(self) -> Device:
        from openane.sim.devices import open_simulator  # Amaranth is slow to import

        return open_simulator(
            self.config,
            trace=self._trace,
            trace_tasks=self._trace_tasks,
            stall_seed=self._stall_seed,
            progress=self._progress,
        )

    def _release(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session[0].close()

    def _reporter(self, loaded: LoadedProgram, label: str) -> Progress | None:
        progress, count = self._progress, loaded.request.task_count
        if progress is None:
            return None

        def report(tasks: int, cycles: int) -> None:
            clock = f", {cycles:,} cycles" if cycles else ""
            progress(f"Running {label}task {min(tasks + 1, count)} of {count}{clock}")

        return report
