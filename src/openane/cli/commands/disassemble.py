"""`openane disassemble`: a program as a listing and its constants."""

import argparse
from pathlib import Path

from openane.cli.console import note, say
from openane.formats.disassembler import disassemble
from openane.formats.listing import LISTING
from openane.isa.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a program (.hwx, .anec)")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--force", action="store_true", help="replace another listing in DIR")


def execute(options: argparse.Namespace) -> int:
    done = disassemble(options.file, options.output, force=options.force)
    tasks = counted(done.tasks, "task")
    others = ", ".join(name for name in done.files if name != LISTING)
    say(f"Wrote {options.output / LISTING}, with {tasks}, and beside it {others}.")
    for warning in done.warnings:
        note(f"Warning: {warning}")
    return 0
