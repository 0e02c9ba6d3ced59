"""Runs cocotb tests on some Verilog, with Icarus or Verilator."""

import json
import os
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from openane.benches.settings import VARIABLE
from openane.hdl.emit.text import ENUMS
from openane.isa.errors import InputError, ToolError
from openane.isa.files import atomic_path
from openane.sim import tools
from openane.sim.build import VERILATOR_FLAGS, can_write_fst, fst_flags
from openane.sim.waveforms import format_of

SIMULATORS = {"icarus": [tools.ICARUS], "verilator": [tools.VERILATOR, tools.COMPILER]}
_LINES_SHOWN = 12


@dataclass(frozen=True)
class Job:
    simulator: str
    top: str
    sources: Mapping[str, bytes]
    """Each file's contents by its name."""
    modules: Sequence[str]
    settings: Mapping[str, Any]
    """For `openane.benches.settings`."""
    includes: Sequence[Path] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    seconds: float | None = None


class Outcome(NamedTuple):
    passed: list[str]
    failure: str | None
    """Of the first test that failed. The others did not run."""


def simulate(job: Job, waveform: Path | None = None) -> Outcome:
    """Raises `InputError` if the Verilog does not compile."""
    if find_spec("cocotb") is None:
        raise ToolError("the benches need cocotb. Get it with `pip install 'openane[bench]'`")
    trace_format = format_of(waveform) if waveform else None
    # Not beside the sources, whose path may have spaces, which Verilator's makefiles cannot take.
    with tempfile.TemporaryDirectory(prefix="openane-") as scratch:
        folder = Path(scratch)
        for name, contents in job.sources.items():
            (folder / name).write_bytes(contents)
        (folder / "order.json").write_text(json.dumps(_order(job, folder, trace_format)), "utf-8")
        stopped = _launch(folder, job.seconds)
        if stopped and not (folder / "built").exists():
            if not (folder / "build.log").exists():
                raise ToolError(f"cocotb could not start: {stopped}")
            reason = _excerpt(folder / "build.log").replace(f"{folder}{os.sep}", "") or stopped
            raise InputError(f"{job.simulator} cannot build the module {job.top}:\n  {reason}")
        if waveform and (written := folder / f"dump.{trace_format}").exists():
            with atomic_path(waveform) as whole:
                shutil.copyfile(written, whole)
        return _outcome(folder, stopped)


def _order(job: Job, folder: Path, trace_format: str | None) -> dict[str, Any]:
    """What launch.py is to do."""
    found = [tool.find().path for tool in SIMULATORS[job.simulator]]
    environment = {
        "PATH": os.pathsep.join([*(str(path.parent) for path in found), tools.search_path()]),
        "WAVES": str(int(bool(trace_format))),
        "GUI": "0",
        "COCOTB_MAX_FAILURES": "1",
        "COCOTB_REWRITE_ASSERTION_FILES": "*/testbenches/*.py",  # not all of numpy's too
        VARIABLE: json.dumps(job.settings),
        **job.environment,
    }
    flags = []
    if job.simulator == "verilator":
        # cocotb would make every signal visible, which takes minutes to compile.
        visible = f'`verilator_config\npublic_flat_rw -module "{job.top}" -port "*"\n'
        (folder / "ports.vlt").write_text(visible)
        flags = [*VERILATOR_FLAGS, "--no-public-flat-rw", "-Wno-fatal", "-Wno-lint", "ports.vlt"]
        flags += _fst_options() if trace_format == "fst" else []
        environment["MAKEFLAGS"] = f"-j2 OPT_FAST=-O0 OPT_GLOBAL=-O0 CXX={found[1]} LINK={found[1]}"
    elif trace_format == "vcd":
        environment["SIM_CMD_SUFFIX"] = "-vcd"  # after the runner's own choice
    return {
        "simulator": job.simulator,
        "environment": environment,
        "path": [os.path.abspath(each) for each in sys.path],
        "build": {
            "sources": list(job.sources),
            "includes": [str(each.absolute()) for each in job.includes],
            "hdl_toplevel": job.top,
            "build_dir": ".",
            "build_args": flags,
            "timescale": ["1ns", "1ps"],
        },
        "test": {
            "test_module": list(job.modules),
            "hdl_toplevel": job.top,
            "plusargs": [f"+dumpfile_path=dump.{trace_format}"],
        },
    }


def _fst_options() -> list[str]:
    if not can_write_fst():
        raise ToolError(tools.FST_ADVICE)
    includes, libraries = map(shlex.join, fst_flags())
    return ["--trace-fst", f"-D{ENUMS}", "-CFLAGS", includes, "-LDFLAGS", libraries]


def _launch(folder: Path, seconds: float | None) -> str | None:
    """Why it stopped early, if it did."""
    expired = threading.Event()
    timer = threading.Timer(min(seconds or threading.TIMEOUT_MAX, 1e9), expired.set)
    timer.daemon = True
    timer.start()
    try:
        tools.run([sys.executable, "-P", Path(__file__).with_name("launch.py")], folder, expired)
    except CancelledError:
        (folder / "results.xml").unlink(missing_ok=True)  # it would blame the design's `$finish`
        return f"it was stopped after {seconds:g} seconds"
    except ToolError as error:
        return _excerpt(folder / "test.log", last=True) or str(error)
    finally:
        timer.cancel()
    return None


def _excerpt(log: Path, *, last: bool = False) -> str:
    lines = log.read_text("utf-8", "replace").splitlines() if log.exists() else []
    return "\n  ".join(lines[-_LINES_SHOWN:] if last else lines[:_LINES_SHOWN])


def _outcome(folder: Path, stopped: str | None) -> Outcome:
    results, passed = folder / "results.xml", list[str]()
    tests = ElementTree.parse(results).findall(".//testcase") if results.exists() else []
    for test in tests:
        for failure in (*test.iter("failure"), *test.iter("error")):
            return Outcome(passed, f"{test.get('name')}: {failure.get('message') or failure.text}")
        if test.find("skipped") is None:
            passed.append(str(test.get("name")))
    if stopped or not passed:
        reason = stopped or _excerpt(folder / "test.log", last=True)
        return Outcome(passed, f"the simulation did not finish: {reason}")
    return Outcome(passed, None)
