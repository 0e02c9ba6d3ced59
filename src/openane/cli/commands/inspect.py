"""`openane inspect`: what a program holds."""

import argparse
from dataclasses import asdict
from typing import Any

from openane.analysis.answers import shortened
from openane.analysis.report import task_rows
from openane.cli import options as shared
from openane.cli.console import print_json, print_table, say
from openane.isa.config import load_config
from openane.isa.descriptor import changed_fields
from openane.isa.evidence import NOT_FOR_SILICON, guesses_relied_on, lacks_apples_hints
from openane.isa.extensions import extensions_used
from openane.isa.program import CONSTANTS_BAR, SCRATCH_BAR, STREAM_BAR, Program
from openane.isa.task import Element, Place, Task
from openane.isa.views import Operand, element_shape, operands, view_of
from openane.runtime.preflight import l2_bytes

FORMAT = 1
_TYPES: dict[int, str] = {Element.FP16: "", Element.INT8: " int8", Element.BYTE: " bytes"}
_ROLES = {STREAM_BAR: "task stream", CONSTANTS_BAR: "constants", SCRATCH_BAR: "scratch"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_program(parser)
    shared.add_config(parser)
    shared.add_json(parser)
    parser.add_argument("--fields", action="store_true", help="list each task's descriptor fields")


def execute(options: argparse.Namespace) -> int:
    program = shared.open_program(options, load_config(options.config))
    summary = _summary(program)
    if options.json:
        print_json(summary)
    else:
        _print(program, summary)
        if options.fields:
            _print_fields(program)
    return 0


def _summary(program: Program) -> dict[str, Any]:
    names = {each.bar: each.name for each in (*program.inputs, *program.outputs)}
    bars = [
        {
            "bar": bar,
            "holds": names.get(bar, _ROLES.get(bar, "constants")),
            **asdict(pointer),
            "bytes": program.buffers[pointer.buffer].size - pointer.offset,
        }
        for bar, pointer in sorted(program.bars.items())
    ]
    tasks = [
        row
        | {"words": words, "extensions": extensions_used(program, [task]), "fields": asdict(task)}
        for row, (_, words, task) in zip(task_rows(program), program.descriptors, strict=True)
    ]
    return {
        "format": FORMAT,
        "inputs": [asdict(each) for each in program.inputs],
        "outputs": [asdict(each) for each in program.outputs],
        "bars": bars,
        "macs": sum(task.macs for task in program.tasks),
        "l2_bytes": l2_bytes(program),
        "extensions": extensions_used(program),
        "guesses": guesses_relied_on(program.tasks),
        "tasks": tasks,
    }


def _print(program: Program, summary: dict[str, Any]) -> None:
    print_table(
        ["Tensor", "Name", ">BAR", "Type", "Shape", "Byte strides"],
        (
            [kind, each["name"], each["bar"], each["dtype"], each["shape"], each["strides"]]
            for kind in ("input", "output")
            for each in summary[f"{kind}s"]
        ),
    )
    say()
    keys = ("bar", "holds", "buffer", "offset", "bytes")
    print_table(
        [">BAR", "Holds", ">Buffer", ">Offset", ">Bytes"],
        ([each[key] for key in keys] for each in summary["bars"]),
    )
    say()
    rows = []
    for task, row in zip(program.tasks, summary["tasks"], strict=True):
        *sources, result = (_operand(task, each) for each in operands(task))
        what = ": ".join(filter(None, [shortened(row["layer"] or ""), row["operation"]]))
        rows.append([row["task"], what, " and ".join(sources), result, row["macs"], row["words"]])
    print_table([">Task", "Operation", "Reads", "Writes", ">MACs", ">Words"], rows)
    say("", f"Shapes are groups x C x H x W. {summary['macs']:,} MACs in all.")
    say(f"It addresses {summary['l2_bytes']:,} bytes of L2.")
    if used := summary["extensions"]:
        say(f"It uses our extensions: {', '.join(used)}.")
    if guesses := summary["guesses"]:
        say(f"Its results rest on guesses about Apple's silicon: {'; '.join(guesses)}.")
    if lacks_apples_hints(program):
        say(NOT_FOR_SILICON)


def _print_fields(program: Program) -> None:
    for number, task in enumerate(program.tasks):
        say("", f"Task {number}, where it differs from the defaults:")
        for name, value in changed_fields(task).items():
            say(f"  {name} = {value}")


def _operand(task: Task, operand: Operand) -> str:
    view = view_of(task, operand)
    where = "L2" if view.bar is None else f"BAR {view.bar}"
    offset = f"+{view.offset:#x}" if view.offset else ""
    if getattr(task, f"{operand}_place") == Place.CHAIN:
        where, offset = "the chain", ""
    kept = ", kept" if operand == "source1" and task.source1_place == Place.KEEP else ""
    shape = "x".join(map(str, element_shape(task, operand)))
    kind = _TYPES[getattr(task, f"{operand}_type")]
    return f"{shape}{kind} in {where}{offset}{kept}"
