"""`openane generate`: write the engine as IP, or one of its blocks as Verilog."""

import argparse
import csv
import io
from collections.abc import Iterable
from pathlib import Path

from openane.cli import options as shared
from openane.cli.console import progress, say
from openane.hdl.emit.text import Memory, memories_of, split
from openane.hdl.top_modules import PREFIX, UNITS, module_name
from openane.ip.delivery import companions
from openane.isa.config import Config, load_config
from openane.isa.files import check_outputs, make_folder, write_file
from openane.isa.widths import Widths
from openane.sim.sources import WAIVERS, check_prefix, verilog_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    shared.add_config(parser)
    add("--unit", choices=UNITS, help="one block in place of the whole engine")
    shared.add_widths(parser)
    add("--split", action="store_true", help="write a file for each module, and a list of them")
    add("--prefix", default=PREFIX, help=f"starts every module's name (default {PREFIX})")


def execute(options: argparse.Namespace) -> int:
    config, widths = load_config(options.config), Widths.parse(options.widths)
    check_prefix(options.prefix)
    folder, top = options.output, module_name(options.unit, options.prefix)

    def check(names: Iterable[str]) -> None:
        check_outputs([folder / name for name in names], [options.config])

    make_folder(folder)
    # Generating takes long, and only the names of the split modules have to wait for it.
    check([f"{top}.v", *_other_files(options, config, top, sources=[], memories=[])])
    with progress() as tell:
        file = verilog_file(config, options.unit, tell, prefix=options.prefix, widths=widths)
    verilog = file.read_text("utf-8")
    sources = split(verilog) if options.split else {f"{top}.v": verilog}
    others = _other_files(options, config, top, list(sources), memories_of(verilog))
    check(sources | others)
    for name, text in (sources | others).items():
        write_file(folder / name, text)
    beside = ", ".join([f"{len(sources) - 1} more modules"] * (len(sources) > 1) + list(others))
    say(f"Wrote {folder / f'{top}.v'}, whose top module is {top}, and beside it {beside}.")
    return 0


def _other_files(
    options: argparse.Namespace,
    config: Config,
    top: str,
    sources: list[str],
    memories: Iterable[Memory],
) -> dict[str, str]:
    files = {f"{top}.f": "".join(f"{name}\n" for name in sources)} if options.split else {}
    files[WAIVERS.name] = WAIVERS.read_text("utf-8")
    if options.unit is None:
        files |= {"memories.csv": _memory_table(memories)} | companions(config, top, sources)
    return files


def _memory_table(memories: Iterable[Memory]) -> str:
    text = io.StringIO()
    rows = [("format", *Memory._fields), *((1, *each) for each in memories)]
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
