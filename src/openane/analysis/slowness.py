"""Why a program is slow: its cycles by kind of work, and its dearest layers with their causes."""

from collections import Counter
from collections.abc import Sequence

from openane.analysis.answers import Block, Table, shortened
from openane.analysis.footprint import has_constants, weight_form
from openane.analysis.report import Report, Row, by_layer
from openane.isa.chains import steps_of
from openane.isa.config import Config
from openane.isa.descriptions import is_copy
from openane.isa.noted_inputs import noted
from openane.isa.program import SCRATCH_BAR, Program
from openane.isa.task import OpMode, Task
from openane.isa.text import counted
from openane.isa.views import operands, view_of
from openane.silicon.chip_model import Work
from openane.timing.cycles import estimate_program

DEAREST = 10
_BUSY = 0.7
_MOVES = ("copies", "transposes")
_LARGER = "give it more work at once, as a batch in --shape or more tokens"


def summarise(program: Program, config: Config, tasks: Sequence[Row]) -> Report:
    """Where `tasks` have no cycles, the cycle model's are taken. The causes are always its."""
    rows = _classified(program, config, tasks)
    total, kinds = max(1, sum(row["cycles"] for row in rows)), _cycles_by_kind(rows)
    layers = [layer for layer in by_layer(rows, ["cycles"]) if layer["cycles"]]
    dearest = []
    for layer in sorted(layers, key=lambda x: -x["cycles"])[:DEAREST]:
        row = _dearest_task(layer["tasks"])
        cause, advice = _explained(program, program.tasks[row["task"]], row, config)
        figures = {"cycles": layer["cycles"], "share": layer["cycles"] / total}
        words = {"kind": row["kind"], "cause": cause, "advice": advice}
        dearest.append({"name": layer["name"]} | figures | words)
    shares = [{"kind": x, "cycles": n, "share": n / total} for x, n in kinds.most_common() if n]
    return {"kinds": shares, "dearest": dearest}


def _classified(program: Program, config: Config, tasks: Sequence[Row]) -> list[Row]:
    """Each task's row with its `kind` of work, the cycle model's `guess` and its `cycles`."""
    rows, guesses = [dict(each) for each in tasks], estimate_program(program, config)
    for row, guess in zip(rows, guesses, strict=True):
        row["cycles"] = guess.cycles if row["cycles"] is None else row["cycles"]
    work, every = noted(program.notes, "work"), program.tasks
    for numbers in steps_of(every):  # a chain's cycles are those of its task that multiplies most
        main = max(numbers, key=lambda number: every[number].macs)
        cycles = sum(rows[number]["cycles"] for number in numbers)
        for number in numbers:
            row = rows[number]
            row["kind"] = _kind(program, every[number], work.get(row["layer"]))
            row["guess"] = guesses[numbers[0]]
            row["cycles"] = cycles if number == main else 0
    return rows


def _cycles_by_kind(rows: Sequence[Row]) -> Counter[str]:
    spent = Counter[str]()
    for row in rows:
        spent[row["kind"]] += row["cycles"]
    return spent


def summary_blocks(summary: Report) -> list[Block]:
    kinds = [[x["kind"], x["cycles"], f"{x['share']:.1%}"] for x in summary["kinds"]]
    advice = list(dict.fromkeys(x["advice"] for x in summary["dearest"] if x["advice"]))
    layers = [
        [shortened(x["name"]), x["kind"], x["cycles"], f"{x['share']:.1%}", _cause(x, advice)]
        for x in summary["dearest"]
    ]
    return [
        Table(["Kind of work", ">Cycles", ">Share"], kinds),
        "",
        Table(["Dearest layers", "Kind", ">Cycles", ">Share", "Cause"], layers),
        *[""] * bool(advice),
        *(f"[{number}] To help, {text}." for number, text in enumerate(advice, 1)),
    ]


def _cause(layer: Row, advice: list[str]) -> str:
    mark = f" [{advice.index(layer['advice']) + 1}]" if layer["advice"] else ""
    return f"{layer['cause']}{mark}"


def _dearest_task(tasks: Sequence[Row]) -> Row:
    """Of the kind that takes a layer longest."""
    spent = _cycles_by_kind(tasks)
    return max(tasks, key=lambda row: (spent[row["kind"]], row["cycles"]))


def _kind(program: Program, task: Task, whole: object) -> str:
    """`whole` is what the compiler has noted of the layer, if one task does not show it."""
    if is_copy(task):
        turns = task.neural_transpose or task.planar_transpose or task.source1_transpose
        return _MOVES[bool(turns)]
    if isinstance(whole, str):
        return whole
    if task.convolves:
        if not has_constants(program, task):
            return "products of two tensors"
        if task.phases > 1:
            return "transposed convolution"
        if task.unicast:
            return "depthwise convolution"
        return "convolution" if task.kh * task.kw > 1 else "dense and 1x1"
    if task.pools or (task.is_neural and task.op_mode == OpMode.MAX_POOL):
        return "pooling"
    return "reductions" if task.reduces else "element-wise"


def _explained(program: Program, task: Task, row: Row, config: Config) -> tuple[str, str | None]:
    bound, use = row["guess"].bound, task.macs / (config.total_lanes * row["guess"].cycles)
    if bound == "latency":
        return "its tasks are too short to hide memory's latency", _LARGER
    if row["kind"] in _MOVES:
        return "only moves data", "avoid the reshape, transpose, slice or join that needs it"
    if use >= _BUSY:
        advice = "quantise weights and activations to int8, which doubles the lanes"
        may_double = config.int8 and not task.int8_mode and has_constants(program, task)
        return f"its size: {use:.0%} of the lanes work", advice if may_double else None
    if bound == "memory":
        return _waits_for_memory(program, task, config)
    if not task.convolves:
        return f"uses no lanes; {config.result_width} values a cycle at most", None
    if task.unicast:
        advice = "use an ordinary convolution where there are few channels"
        return "cores share no inputs, so most wait", advice if task.cout <= config.cores else None
    if task.cout * task.phases < config.cores:
        return f"{task.cout} of {config.cores} cores have an output channel", None
    if bound == "output":
        products = task.summed_channels * task.kh * task.kw
        return f"only {products:,} products for each result", None
    if bound == "input":
        return "waits for rows of its input", None
    return f"{task.cout:,} x {task.hout} x {task.wout} outputs fill {use:.0%} of the lanes", _LARGER


def _waits_for_memory(program: Program, task: Task, config: Config) -> tuple[str, str | None]:
    work = Work.of(task)
    if work.kernel_bytes > work.tile_bytes and has_constants(program, task):
        may_shrink = config.compression and weight_form(task) == "fp16"
        advice = "try --weights int8 or palette4" if may_shrink else _LARGER
        return f"waits for weights, each with {counted(task.hout * task.wout, 'use')}", advice
    if any(view_of(task, each).bar == SCRATCH_BAR for each in operands(task)):
        return "its tensors pass through memory, not L2", "use a smaller input, or smaller tensors"
    return "waits for memory, where inputs and outputs lie", None
