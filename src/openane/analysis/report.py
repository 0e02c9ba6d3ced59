"""The report of one run, as JSON values."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from openane.isa.chains import steps_of
from openane.isa.config import Config
from openane.isa.descriptions import describe
from openane.isa.extensions import extensions_used
from openane.isa.program import Program
from openane.isa.registers import COUNTERS, Counters
from openane.timing.traffic import memory_bandwidth

FORMAT = 1
_ALWAYS_COUNTED = COUNTERS[:2]
STALL_COUNTERS = tuple(name for name in COUNTERS if name.endswith("_stalls"))
BYTE_COUNTERS = tuple(name for name in COUNTERS if name.endswith("_bytes"))

Report = dict[str, Any]
Row = dict[str, Any]


def lane_use(macs: int, cycles: int | None, config: Config) -> float | None:
    return macs / (config.total_lanes * cycles) if cycles else None


def memory_timing(config: Config) -> Row:
    return {"latency": config.memory_latency, "bandwidth": memory_bandwidth(config)}


def task_rows(program: Program) -> list[Row]:
    """What every table of tasks starts with."""
    return [
        {"task": number, "layer": layer, "operation": describe(task), "macs": task.macs}
        for number, (task, layer) in enumerate(zip(program.tasks, program.layers, strict=True))
    ]


def by_layer(tasks: Sequence[Row], summed: Sequence[str]) -> list[Row]:
    """A row for each layer, with its tasks and their totals. A task in no layer stands alone."""
    members: dict[str | int, list[Row]] = {}
    for row in tasks:
        members.setdefault(row["layer"] or row["task"], []).append(row)
    layers = []
    for key, rows in members.items():
        operation = max(rows, key=lambda row: row["macs"])["operation"]
        name = key if isinstance(key, str) else f"task {key}: {operation}"
        totals = {column: sum(row[column] or 0 for row in rows) for column in summed}
        layers.append({"name": name, "operation": operation, "tasks": rows, **totals})
    return layers


def make_report(
    name: str,
    program: Program,
    config: Config,
    counters: Sequence[Counters],
    cycles: int | None,
    batch: int | None = None,
    error: float | None = None,
) -> Report:
    """Figures are totals over a batch. Those that need a clock are None if `cycles` is."""
    tasks = task_rows(program)
    for row, counted in zip(tasks, counters, strict=True):
        row["macs"] *= batch or 1
        for key, value in asdict(counted).items():
            row[key] = value if cycles is not None or key in _ALWAYS_COUNTED else None
    for numbers in steps_of(program.tasks):  # chained tasks run in the same cycles
        together = sum(tasks[number]["cycles"] or 0 for number in numbers)
        for number in numbers:
            tasks[number]["use"] = lane_use(tasks[number]["macs"], together, config)
    macs = sum(row["macs"] for row in tasks)
    return {
        "format": FORMAT,
        "program": name,
        "backend": "golden" if cycles is None else "rtl",
        "config": {"name": config.name, **config.sizes()},
        "memory": memory_timing(config),
        "batch": batch,
        "cycles": cycles,
        "macs": macs,
        "use": lane_use(macs, cycles, config),
        **{key: sum(row[key] for row in tasks) for key in _ALWAYS_COUNTED},
        "error": error,
        "extensions": extensions_used(program),
        "tasks": tasks,
    }
