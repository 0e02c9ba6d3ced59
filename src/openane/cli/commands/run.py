"""`openane run`: run a program or a model, and print, check, trace and report on it."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from openane.analysis.report import Report, make_report
from openane.analysis.slowness import summarise
from openane.cli import options as shared
from openane.cli.classes import best_classes, classes_of
from openane.cli.console import note, print_blocks, progress, say
from openane.cli.inputs import chosen_inputs, given_inputs
from openane.formats.arrays import write_outputs
from openane.isa.config import Config
from openane.isa.errors import InputError, Mismatch
from openane.isa.files import write_file
from openane.isa.program import MAX_TASKS, Program
from openane.isa.text import counted
from openane.runtime.batches import check_batch, run_batch
from openane.runtime.check import check_run
from openane.runtime.engine import BACKENDS, BOARD, Engine, Result
from openane.runtime.inputs import Inputs
from openane.runtime.troubles import troubles, verdict_on
from openane.runtime.workers import Workers
from openane.sim.layouts import layout_paths
from openane.sim.waveforms import format_of

PRINTED_VALUES = 128
LAST_CYCLE = 10**15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_program(parser)
    shared.add_part(parser)
    shared.add_inputs(parser)
    add = parser.add_argument
    add(
        "--output",
        type=shared.output_file,
        metavar="Y.npz",
        help="save the outputs, one array for each name",
    )
    add("--labels", metavar="FILE", help="a classifier's labels: one on each line, or JSON")
    shared.add_weights(parser)
    add("--backend", choices=(*BACKENDS, BOARD), default="rtl", help="(default rtl)")
    add("--port", metavar="DEVICE", help="the board's serial port, for --backend fpga")
    shared.add_config(parser)
    parser.set_defaults(config=None)  # a board knows its own
    shared.add_memory(parser)
    add("--check", action="store_true", help="compare each task's result with the golden model's")
    add("--check-outputs", action="store_true", help="compare only the outputs, in half the time")
    add("--trace", type=shared.output_file, metavar="W.fst", help="write a waveform")
    for what, end in {"tasks": MAX_TASKS, "cycles": LAST_CYCLE}.items():
        help_text = f"trace only {what} A to B - 1"
        add(f"--trace-{what}", type=partial(_range, what, end), metavar="A:B", help=help_text)
    help_text = "trace only this instance, such as datapath.neural.core0; repeatable"
    add("--trace-scope", action="append", default=[], metavar="PATH", help=help_text)
    add(
        "--report",
        type=shared.output_file,
        action="append",
        default=[],
        metavar="R.json|R.html",
        help="write each task's counters as JSON or as a page; repeatable",
    )
    shared.add_workers(parser)


def execute(options: argparse.Namespace) -> int:
    _check_files(options)
    with _engine(options, options.config) as engine:
        config = shared.with_memory(options, engine.config)
    with progress() as tell:
        tell(f"Reading {options.file.name}")
        given = given_inputs(options)
        program = shared.open_program(options, config, given)
        _check_against_program(options, program)
        classes = classes_of(options, program)
        inputs = chosen_inputs(program, given, options.seed)
        result, difference = _run(options, config, program, inputs, tell)
        accuracy = verdict_on(program, inputs, result)

    figures = result.counters, result.cycles, result.batch, accuracy.error if accuracy else None
    report = make_report(options.file.name, program, config, *figures)
    if options.report:
        report |= summarise(program, config, report["tasks"])
    if options.output:
        write_outputs(options.output, result.outputs)
    for path in options.report:
        write_file(path, _render(report, path))
    _print_result(result, report, classes)
    for text in troubles(program, inputs, result, accuracy):
        note(f"Warning: {text}")
    if difference:
        note(f"openane: the RTL differs from the golden model in {difference}")
    elif _checks(options):
        say(f"The RTL and the golden model agree bit for bit in {_compared(options, program)}.")
    elif options.check or options.check_outputs:
        note("Nothing to check: this ran on the golden model itself.")
    return int(bool(difference))


def _run(
    options: argparse.Namespace,
    config: Config,
    program: Program,
    inputs: Inputs,
    tell: Callable[[str], None],
) -> tuple[Result, Mismatch | None]:
    with Workers(options.jobs, options.scheduler) as workers:
        tracing = {name: value for name, value in vars(options).items() if name.startswith("trace")}
        if any(tracing.values()) or options.port:
            with _engine(options, config, progress=tell, **tracing) as engine:
                result = engine.run(program, inputs)
        else:
            result = run_batch(options.backend, config, program, inputs, workers, tell)
        if not _checks(options):
            return result, None
        try:
            if options.check:
                check_batch(config, program, inputs, workers, tell, options.port)
            wanted = run_batch("golden", config, program, inputs, workers, _as_checking(tell))
            check_run(result, wanted)
        except Mismatch as mismatch:
            return result, mismatch
    return result, None


def _checks(options: argparse.Namespace) -> bool:
    return (options.check or options.check_outputs) and options.backend != "golden"


def _compared(options: argparse.Namespace, program: Program) -> str:
    whole = "the outputs and the counts of saturations and infinities"
    if not options.check:
        return f"{whole}; results inside the program were not compared"
    return f"every task's result ({program.task_count:,} of them), {whole}"


def _engine(options: argparse.Namespace, config: Config | str | None, **settings: Any) -> Engine:
    return Engine(options.backend, config, port=options.port, warns=False, **settings)


def _as_checking(tell: Callable[[str], None]) -> Callable[[str], None]:
    return lambda text: tell(text.replace("Running", "Checking", 1))


def _check_files(options: argparse.Namespace) -> None:
    for path in options.report:
        if path.suffix.lower() not in (".json", ".html", ".htm"):
            raise InputError(f"a report's name ends in .json or .html, unlike {path}")
    if options.port and options.scheduler:
        raise InputError("a board is on this machine, so it cannot use --scheduler")
    if options.trace and options.scheduler:
        raise InputError("a trace is written on this machine, so it cannot use --scheduler")
    if options.output and options.output.suffix.lower() not in (".npz", ".npy", ""):
        raise InputError(f"outputs are saved as .npz or .npy, unlike {options.output}")
    if options.backend != "rtl" and (options.memory_latency or options.memory_bandwidth):
        raise InputError("only the rtl backend has a memory whose timing can be set")
    written = [options.output, *options.report]
    if options.trace:
        format_of(options.trace)  # refuses any other suffix
        written += [options.trace, *layout_paths(options.trace)]
    shared.check_files(options, written, options.config, options.labels)


def _check_against_program(options: argparse.Namespace, program: Program) -> None:
    if options.output and options.output.suffix.lower() == ".npy" and len(program.outputs) != 1:
        raise InputError(f"the program has {len(program.outputs)} outputs; save them as .npz")
    if options.trace_tasks and options.trace_tasks.start >= program.task_count:
        raise InputError(f"--trace-tasks starts after the last task, {program.task_count - 1}")


def _render(report: Report, path: Path) -> str:
    if path.suffix.lower() == ".json":
        return json.dumps(report, indent=2) + "\n"
    from openane.analysis.page import render_page

    return render_page(report)


def _print_result(result: Result, report: Report, classes: dict[str, list[str]]) -> None:
    for name, values in result.outputs.items():
        say(f"{name} {values.shape}")
        shown = np.atleast_1d(values.squeeze())
        shown = shown if shown.dtype == np.int32 else shown.astype(np.float32)
        text = np.array2string(shown, 100, 5, suppress_small=True, threshold=PRINTED_VALUES)
        say(*text.splitlines())
    if classes:
        print_blocks(["", *best_classes(classes, result)])
    count, size = len(report["tasks"]), report["config"]
    work = f"{counted(count, 'task')}, {result.macs:,} MACs"
    if result.batch:
        work = f"A batch of {result.batch:,}: {work}"
    if result.cycles is None:
        say(f"{work}, on the golden model.")
    else:
        use = f", {report['use']:.1%} of the lanes used" if result.macs else ""
        lanes = f"{size['cores']} x {size['lanes']} lanes"
        say(f"{work}, {result.cycles:,} cycles on the RTL at {size['name']} ({lanes}){use}.")


def _range(what: str, end: int, text: str) -> range:
    first, colon, last = text.partition(":")
    start = shared.whole(first or "0")
    stop = shared.whole(last or str(end)) if colon else start + 1
    if not start < stop <= end:
        raise argparse.ArgumentTypeError(f"{text!r} is no range of {what}; 2:5 means 2, 3 and 4")
    return range(start, stop)
