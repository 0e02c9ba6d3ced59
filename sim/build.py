"""Turns the engine's Verilog into a simulator library, with Verilator and a C++ compiler.

The compiler is run directly: Verilator's makefiles break on paths with spaces.
"""

import os
import platform
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from openane.isa.config import Config
from openane.sim import tools
from openane.sim.cache import Progress, cached, digest
from openane.sim.sources import WAIVERS, verilog_file

HERE = Path(__file__).parent
HARNESS = [HERE / name for name in ("harness.cpp", "memory.h", "waveform.h")]
MOST_COMPILERS = 4
"""At m1 each takes about a gigabyte."""

_VERILATOR_FLAGS = (
    "--cc --top-module openane --prefix Vopenane --Mdir . --no-timing -Wno-fatal -O3"
    " --x-assign fast --x-initial fast --output-split-cfuncs 2000"
    # This optimisation would move logic out of the `if (enable)` that keeps idle blocks cheap.
    " -fno-dfg"
)
_COMPILER_FLAGS = "-std=c++17 -fPIC -fvisibility=hidden -w -I. -DVM_SC=0 -DVM_COVERAGE=0"


def simulator_library(config: Config, trace_format: str | None, progress: Progress) -> Path:
    """The cached library for this size. `trace_format` is "fst", "vcd" or None."""
    verilator, compiler = tools.VERILATOR.find(), tools.COMPILER.find()
    verilog = verilog_file(config, None, progress)
    settings = [WAIVERS, HERE / "speed.vlt", *([HERE / "trace.vlt"] if trace_format else [])]
    texts = [file.read_bytes() for file in (verilog, Path(__file__), *HARNESS, *settings)]
    key = digest(*texts, verilator.banner, compiler.banner, platform.machine(), trace_format or "")

    def build() -> bytes:
        label = f"Building the {config.name} simulator, once"
        with tempfile.TemporaryDirectory(prefix="openane-") as scratch:
            folder = Path(scratch)
            shutil.copy(verilog, folder / "openane.v")
            for file in (*HARNESS, *settings):
                shutil.copy(file, folder)
            progress(f"{label}: running Verilator")
            flags = _VERILATOR_FLAGS.split() + ([f"--trace-{trace_format}"] if trace_format else [])
            tools.run([verilator.path, *flags, *(f.name for f in settings), "openane.v"], folder)
            root = Path(tools.run([verilator.path, "--getenv", "VERILATOR_ROOT"], folder).strip())
            objects = _Objects(folder, compiler.path, root, config, trace_format)
            return objects.link(lambda share: progress(f"{label}: compiling, {share:.0%}"))

    return cached(f"{key}.so", build, progress)


class _Objects:
    def __init__(
        self, folder: Path, compiler: Path, root: Path, config: Config, trace_format: str | None
    ) -> None:
        self.folder, self.compiler, self.root = folder, compiler, root
        self.flags = [
            *_COMPILER_FLAGS.split(),
            f"-I{root / 'include'}",
            f"-I{root / 'include' / 'vltstd'}",
            f"-DBUS_BYTES={config.bus_bytes}",
            f"-DVM_TRACE={int(bool(trace_format))}",
            f"-DVM_TRACE_FST={int(trace_format == 'fst')}",
            f"-DVM_TRACE_VCD={int(trace_format == 'vcd')}",
        ]
        self.runtime = ["verilated", "verilated_threads", "verilated_dpi"]
        self.runtime += [f"verilated_{trace_format}_c"] if trace_format else []
        self.libraries = ["-pthread"]

    def link(self, progress) -> bytes:
        workers = min(MOST_COMPILERS, os.cpu_count() or 1)
        generated = sorted(self.folder.glob("Vopenane*.cpp"))
        generated = [f for f in generated if "vm_classes" not in f.name]
        rare = [file for file in generated if file.stem.endswith("Slow")]
        busy = [file for file in generated if file not in rare]
        runtime = [self.root / "include" / f"{name}.cpp" for name in self.runtime]
        units = [("-O1", group) for group in _balanced(busy, workers)]
        units += [("-O0", rare), ("-O1", runtime), ("-O2", [self.folder / "harness.cpp"])]
        with ThreadPoolExecutor(workers) as pool:
            jobs = [pool.submit(self._compile, n, *unit) for n, unit in enumerate(units)]
            progress(0)
            for count, job in enumerate(as_completed(jobs), 1):
                job.result()
                progress(count / len(jobs))
        static = ["-static-libstdc++"] if sys.platform == "linux" else []
        objects = [job.result() for job in jobs]
        tools.run(
            [self.compiler, "-shared", "-o", "ane.so", *objects, *static, *self.libraries],
            self.folder,
        )
        return (self.folder / "ane.so").read_bytes()

    def _compile(self, number: int, optimisation: str, files: list[Path]) -> str:
        """Files are compiled together, because reading their headers is much of the work."""
        unit = self.folder / f"unit{number}.cpp"
        unit.write_text("".join(f'#include "{file.name}"\n' for file in files))
        tools.run([self.compiler, *self.flags, optimisation, "-c", unit.name], self.folder)
        return f"{unit.stem}.o"


def _balanced(files: list[Path], count: int) -> list[list[Path]]:
    groups: list[list[Path]] = [[] for _ in range(count)]
    for file in sorted(files, key=lambda file: -file.stat().st_size):
        min(groups, key=lambda group: sum(each.stat().st_size for each in group)).append(file)
    return groups
