"""`openane generate`: write the engine, or one of its blocks, as Verilog."""

import argparse
from pathlib import Path

from openane.hdl.units import UNITS, module_name
from openane.host.commands import options as shared
from openane.host.console import progress, say
from openane.isa.config import load_config
from openane.isa.files import check_outputs, make_folder, write_file
from openane.sim.sources import WAIVERS, verilog_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    shared.add_config(parser)
    parser.add_argument("--unit", choices=UNITS, help="one block in place of the whole engine")


def execute(options: argparse.Namespace) -> int:
    config, top = load_config(options.config), module_name(options.unit)
    verilog, waivers = options.output / f"{top}.v", options.output / WAIVERS.name
    make_folder(options.output)
    check_outputs([verilog, waivers], [options.config])
    with progress() as tell:
        write_file(verilog, verilog_file(config, options.unit, tell).read_bytes())
    write_file(waivers, WAIVERS.read_bytes())
    say(f"Wrote {verilog}, whose top module is {top}, and {waivers} for Verilator's lint.")
    return 0
