"""A unit's Verilog, and its bench on that or on someone else's."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from openane.benches.settings import WRONG_PORTS
from openane.hdl.emit.names import plain
from openane.hdl.emit.text import ports_of
from openane.hdl.top_modules import PREFIX, UNITS, module_name
from openane.isa.config import Config
from openane.isa.errors import InputError, Mismatch, ToolError
from openane.isa.files import PathLike, as_path, check_outputs, read_file
from openane.isa.widths import M1, Widths
from openane.sim.layouts import LEAST_CYCLES, View, layout_paths, write_layouts
from openane.sim.sources import verilog_file
from openane.sim.waveforms import format_of, ranges_in
from openane.units.cocotb_runs import SIMULATORS, Job, simulate
from openane.units.layouts import LAYOUTS
from openane.units.models import checked_widths

LARGEST_SOURCE = 64 << 20
TIMEOUT_SECONDS = 300


def verilog(unit: str, *, widths: Widths = M1, prefix: str = PREFIX) -> str:
    """What `openane generate --unit` writes."""
    return _text(unit, widths, prefix=prefix)


def _text(unit: str, widths: Widths, *, prefix: str = PREFIX, waves: bool = False) -> str:
    if not isinstance(unit, str) or unit not in UNITS:
        raise InputError(f"there is no unit {unit!r}: use {', '.join(UNITS)}")
    widths, prefix = checked_widths(widths), str(prefix)
    file = verilog_file(Config(), unit, lambda _: None, prefix=prefix, widths=widths, waves=waves)
    return file.read_text("utf-8")


def bench(
    unit: str,
    *,
    verilog: PathLike | Sequence[PathLike] = (),
    widths: Widths = M1,
    simulator: str | None = None,
    seed: int = 0,
    trace: PathLike | None = None,
    timeout: float = TIMEOUT_SECONDS,
    progress: Callable[[str], None] | None = None,
) -> list[str]:
    """Run a unit's cocotb tests, and return their names. The first that fails raises `Mismatch`.

    `verilog` names the files of your own module, which has our name and ports and any latency.
    """
    if type(seed) is not int or seed < 0:
        raise InputError(f"the seed must be a whole number, not {seed!r}")
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout!r}")
    files = [as_path(x) for x in (verilog if isinstance(verilog, list | tuple) else [verilog])]
    waveform = None if trace is None else as_path(trace)
    if waveform:
        format_of(waveform)  # refuses any other suffix
        check_outputs([waveform, *layout_paths(waveform)], files)
    ours = _text(unit, widths, waves=bool(waveform) and not files)
    top, simulator = module_name(unit), _chosen(simulator)
    ports = ports_of(ours, top)
    job = Job(
        simulator,
        top,
        _sources(files) or {f"{top}.v": ours.encode()},
        [f"openane.benches.{unit.replace('-', '_')}"] + ["openane.benches.ports"] * (not files),
        {"seed": seed, "widths": astuple(widths), "ports": ports, "is_ours": not files},
        includes=[file.parent for file in files],
        seconds=timeout,
    )
    if progress:
        progress(f"Running the bench of {top} on {simulator}")
    passed, failure = simulate(job, waveform)
    if failure and WRONG_PORTS in failure:
        raise InputError(f"{top} is not like ours: {failure.partition(f'{WRONG_PORTS}: ')[2]}")
    if waveform and waveform.exists():
        has_enums = (simulator, format_of(waveform)) == ("verilator", "fst")
        ranges = ranges_in(ours, LAYOUTS[unit], has_enums=has_enums)
        ranges = {row: bits for row, bits in ranges.items() if not files or row.shown in ports}
        write_layouts(waveform, top, LAYOUTS[unit], ranges, _view(failure), has_enums=has_enums)
    if failure:
        raise Mismatch(failure)
    return passed


def _chosen(simulator: str | None) -> str:
    """Icarus comes first, since it runs a bench sooner than Verilator builds one."""
    if simulator is not None:
        if not isinstance(simulator, str) or simulator not in SIMULATORS:
            raise InputError(f"there is no simulator {simulator!r}: use {' or '.join(SIMULATORS)}")
        return simulator
    for name, needed in SIMULATORS.items():
        with suppress(ToolError):
            if all(tool.find() for tool in needed):
                return name
    return "icarus"  # whose absence then says how to get it


def _sources(files: list[Path]) -> dict[str, bytes]:
    """Under names that a simulator's messages and makefiles can take."""
    names = [f"{plain(file.stem)}{'.sv' if file.suffix == '.sv' else '.v'}" for file in files]
    names = [f"{n}_{x}" if names.count(x) > 1 else x for n, x in enumerate(names, 1)]
    return {x: read_file(file, limit=LARGEST_SOURCE) for x, file in zip(names, files, strict=True)}


def _view(failure: str | None) -> View:
    """The first cycles, or those that lead up to a failure."""
    found = re.search(r": cycle (\d+): ", failure or "")
    cycle = int(found[1]) if found else 0
    first = max(cycle - LEAST_CYCLES * 3 // 4, 0)
    return View(first, first + LEAST_CYCLES, cycle)
