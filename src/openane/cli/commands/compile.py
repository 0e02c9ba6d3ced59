"""`openane compile`: compile a model to a .hwx file."""

import argparse
from pathlib import Path

from openane.analysis.accuracy import compile_checked
from openane.analysis.footprint import footprints
from openane.cli import options as shared
from openane.cli.console import note, progress, say
from openane.cli.inputs import given_inputs
from openane.compiler.dump import dump_files
from openane.compiler.frontends.sources import SUFFIXES
from openane.isa.config import load_config
from openane.isa.errors import InputError
from openane.isa.evidence import NOT_FOR_SILICON
from openane.isa.extensions import extensions_used
from openane.isa.program import Program
from openane.isa.text import counted
from openane.runtime.preflight import check_program, l2_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_config(parser)
    shared.add_part(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=shared.output_file,
        metavar="P.hwx",
        help="(default: the model's name, here)",
    )
    parser.add_argument(
        "--input",
        "--samples",
        action="append",
        default=[],
        metavar="[NAME=]X.npy",
        help="typical inputs, with which layers that would go out of range are rescaled",
    )
    shared.add_normalize(parser)
    shared.add_weights(parser)
    parser.add_argument("--dump", metavar="DIR", help="write the graph after each pass, as text")


def execute(options: argparse.Namespace) -> int:
    config = load_config(options.config)
    output = options.output or Path(f"{options.file.stem}.hwx")
    if output.suffix.lower() in SUFFIXES:
        raise InputError(f"cannot write {output}: a program must not be named like a model")
    shared.check_files(options, [output], options.config)
    if options.dump is not None:
        shared.check_files(options, [*dump_files(options.dump), output], options.config)
    shapes, samples = shared.shapes_by_name(options.shape), given_inputs(options)
    with progress() as tell:
        tell(f"Compiling {options.file.name}")
        program = compile_checked(
            options.file,
            config=config,
            shapes=shapes,
            samples=samples,
            weights=options.weights,
            dump=options.dump,
            **shared.part_of(options),
        )
        check_program(program, config)
    program.save(output)

    macs = sum(task.macs for task in program.tasks)
    say(
        f"{output}: {counted(program.task_count, 'task')} for {config.name}, "
        f"{macs:,} MACs, {l2_bytes(program):,} bytes of L2"
    )
    for kind, tensors in (("input", program.inputs), ("output", program.outputs)):
        for tensor in tensors:
            say(f"  {kind} {tensor.name} {tensor.shape}{' int32' * (tensor.dtype == 'int32')}")
    for name, value in program.notes.get("fixed", {}).items():
        say(f"  {name} is fixed to {value}")
    _say_weights(program)
    if extensions := extensions_used(program):
        note(f"It uses our extensions ({', '.join(extensions)}).")
    note(NOT_FOR_SILICON)
    return 0


def _say_weights(program: Program) -> None:
    for form, each in footprints(program).items():
        bits = 8 * each.stored_bytes / each.weights
        size = f"{each.stored_bytes:,} bytes, {bits:.1f} bits each"
        say(f"  {each.weights:,} {form} weights in {size}")
    if report := program.notes.get("compression"):
        worst = report.get("worst_layer")
        where = f", and at most {report['worst_error']:.2%} in layer '{worst}'" if worst else ""
        say(f"  compression changes the weights by {report['error']:.2%}{where}")
