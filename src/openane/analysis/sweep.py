"""The results of one model in many configurations, as CSV and as a plot."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from openane.analysis.report import Row, lane_use
from openane.isa.config import Config
from openane.isa.errors import InputError, ToolError
from openane.isa.files import atomic_path
from openane.isa.text import printable
from openane.timing.area import Area, estimate_area
from openane.timing.traffic import memory_bandwidth

FORMAT = 1
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_MARKERS = "osD^vP*"


def sweep_row(program: str, config: Config, method: str, cycles: int, macs: int) -> Row:
    return {
        "format": FORMAT,
        "program": program,
        "size": config.name,
        **config.sizes(),
        "total_lanes": config.total_lanes,
        "method": method,
        "cycles": cycles,
        "macs": macs,
        "use": round(lane_use(macs, cycles, config) or 0, 4),
        "memory_latency": config.memory_latency,
        "memory_bandwidth": memory_bandwidth(config),
        **estimate_area(config)._asdict(),
    }


def with_pareto_front(rows: Sequence[Row], configs: Sequence[Config]) -> list[Row]:
    """Mark each row that no other with the same memory beats in cycles or area at no loss."""

    def beats(one: Row, other: Row) -> bool:
        gains = [other[key] - one[key] for key in ("cycles", *Area._fields)]
        return min(gains) >= 0 and max(gains) > 0

    def is_beaten(index: int) -> bool:
        rivals = (x for x, its in zip(rows, memories, strict=True) if its == memories[index])
        return any(beats(each, rows[index]) for each in rivals)

    memories = [(each.memory_latency, each.memory_bandwidth) for each in configs]
    return [{**row, "pareto": int(not is_beaten(index))} for index, row in enumerate(rows)]


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(map(_cell, row.values()) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run a file's name as a formula if it began like one."""
    if not isinstance(value, str):
        return value
    return "'" * (value[:1] in "=+-@") + printable(value)


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"a plot's name ends in {' or '.join(PLOT_SUFFIXES)}, unlike {path}")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise ToolError("a plot needs matplotlib: pip install 'openane[plot]'") from None


def write_plot(path: Path, rows: Sequence[Row]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(15, 4.4), layout="constrained")
    figure.suptitle(printable(f"{rows[0]['program']} ({rows[0]['method']})"), parse_math=False)
    time, use, area = figure.subplots(1, 3)
    for number, row in enumerate(rows):
        style = f"C{number % 10}{_MARKERS[number % len(_MARKERS)]}"
        time.plot(row["total_lanes"], row["cycles"], style)
        use.plot(row["total_lanes"], 100 * row["use"], style)
        area.plot(row["luts"], row["cycles"], style)
    front = [(row["luts"], row["cycles"]) for row in rows if row["pareto"]]
    area.plot(*zip(*front, strict=True), "ko", markersize=13, fillstyle="none")
    area.set(xscale="log", yscale="log", xlabel="LUT4s (estimated)", ylabel="Cycles")
    area.set_title("Ringed: the Pareto front", fontsize=9)
    area.grid(alpha=0.3)
    lanes = sorted({row["total_lanes"] for row in rows})
    labels = [printable(row["size"]) for row in rows]
    if macs := rows[0]["macs"]:
        time.plot(lanes, [macs / each for each in lanes], "k--", linewidth=1)
        labels.append("every lane always busy")
    columns = -(-len(labels) // 20)
    legend = figure.legend(
        time.lines, labels, loc="outside right center", ncols=columns, fontsize=8
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    for axes in (time, use):
        axes.set_xscale("log", base=2)
        axes.set_xticks(lanes, [str(each) for each in lanes])
        axes.set_xlabel("Lanes")
        axes.grid(alpha=0.3)
    time.set(yscale="log", ylabel="Cycles")
    use.set(ylim=(0, 100), ylabel="Lane use, %")
    with atomic_path(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=120)
