"""Finding the outside programs, and saying how to get those that are missing."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Event

import psutil

from openane.isa.errors import ToolError
from openane.isa.files import search_path

CONDA_COMMAND = "micromamba install -c conda-forge"
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Found:
    path: Path
    number: str
    banner: str


@dataclass(frozen=True)
class Tool:
    name: str
    purpose: str
    programs: tuple[str, ...]
    version_flag: str
    oldest: str
    advice: str

    def find(self) -> Found:
        """The first of the programs that is recent enough. Raises `ToolError` if none is."""
        problem = f"{self.name} was not found"
        for path in _candidates(self.programs):
            found = _identify(path, self.version_flag)
            if found is None:
                problem = f"{path} does not run"
            elif _parts(found.number) >= _parts(self.oldest):
                return found
            else:
                problem = f"{found.banner} is too old: {self.oldest} or later is needed"
        raise ToolError(f"{problem}. {self.advice}")


def run(command: Sequence[str | Path], directory: Path, cancelled: Event | None = None) -> str:
    """Run a tool to its end. Returns what it printed, or raises `ToolError` with that.

    An interrupt stops the tool, and so does setting `cancelled` from another thread.
    """
    try:
        process = subprocess.Popen(
            command,
            cwd=directory,
            env={**os.environ, "PATH": search_path()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}") from None
    with process:
        try:
            printed, complaints = _output(process, cancelled or Event())
        except BaseException:
            stop_tree(process.pid)
            raise
    if process.returncode:
        reason = "\n  ".join((complaints or printed).splitlines()[:12]) or "it was killed"
        raise ToolError(f"{Path(command[0]).name} failed:\n  {reason}")
    return printed


def stop_tree(pid: int) -> None:
    """Terminate a process and all that it started: a compiler's driver passes no signal on."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def _output(process: "subprocess.Popen[str]", cancelled: Event) -> tuple[str, str]:
    while not cancelled.is_set():
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_POLL_SECONDS)
    raise CancelledError


def _candidates(programs: Sequence[str]) -> list[Path]:
    folders = search_path().split(os.pathsep)
    found = (shutil.which(each, path=folder) for each in programs for folder in folders if each)
    return list(dict.fromkeys(Path(each).absolute() for each in found if each))


@cache
def _identify(path: Path, flag: str) -> Found | None:
    try:
        banner = run([path, flag], path.parent).partition("\n")[0]
    except ToolError:
        return None
    numbers = re.search(r"\s(\d+\.\d+)", banner)
    return Found(path, numbers[1], banner) if numbers else None


def _parts(number: str) -> list[int]:
    return [int(part) for part in number.split(".")]


VERILATOR = Tool(
    "Verilator",
    "the fast simulator",
    ("verilator",),
    "--version",
    "5.036",
    f"Get it with `{CONDA_COMMAND} verilator zlib lz4-c` or `brew install verilator lz4`, "
    "or see https://verilator.org/guide/latest/install.html",
)
COMPILER = Tool(
    "A C++ compiler",
    "builds the fast simulator",
    (
        os.environ.get("CXX", ""),
        "g++",
        "clang++",
        "c++",
        f"{platform.machine()}-conda-linux-gnu-c++",
    ),
    "--version",
    "9.1",
    f"Get one with `apt install g++`, `xcode-select --install` or `{CONDA_COMMAND} cxx-compiler`",
)
ICARUS = Tool(
    "Icarus Verilog",
    "runs the benches",
    ("iverilog",),
    "-V",
    "11.0",
    "Get it with `apt install iverilog`, `brew install icarus-verilog` "
    f"or `{CONDA_COMMAND} iverilog`",
)
YOSYS = Tool(
    "Yosys",
    "synthesis",
    ("yosys",),
    "-V",
    "0.23",
    f"Get it with `apt install yosys`, `brew install yosys` or `{CONDA_COMMAND} yosys`",
)
TOOLS = (VERILATOR, COMPILER, ICARUS, YOSYS)
FST_ADVICE = (
    "FST waveforms need the zlib and LZ4 headers; .vcd does not. "
    f"Get them with `apt install zlib1g-dev liblz4-dev`, `brew install lz4` "
    f"or `{CONDA_COMMAND} zlib lz4-c`"
)
