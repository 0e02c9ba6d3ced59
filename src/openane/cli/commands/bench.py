"""`openane bench`: run a unit's cocotb bench, on our Verilog or on someone's own."""

import argparse
from pathlib import Path

from openane.cli import options as shared
from openane.cli.console import note, progress, say
from openane.hdl.top_modules import UNITS, module_name
from openane.isa.errors import Mismatch
from openane.isa.widths import Widths
from openane.sim.layouts import how_to_view
from openane.units.benching import TIMEOUT_SECONDS, bench
from openane.units.cocotb_runs import SIMULATORS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("unit", choices=UNITS, metavar="UNIT", help=", ".join(UNITS))
    help_text = "a file of your own module, with our name and ports and any latency; repeatable"
    add("--verilog", type=Path, action="append", default=[], metavar="MINE.v", help=help_text)
    shared.add_widths(parser)
    add("--simulator", choices=SIMULATORS, help="(default: the first of these that is installed)")
    add("--seed", type=shared.whole, default=0, help="of the operands and the stalls (default 0)")
    add("--trace", type=shared.output_file, metavar="W.fst", help="write a waveform")
    help_text = f"give up after this long (default {TIMEOUT_SECONDS})"
    add(
        "--timeout",
        type=shared.positive,
        default=TIMEOUT_SECONDS,
        metavar="SECONDS",
        help=help_text,
    )


def execute(options: argparse.Namespace) -> int:
    names = ("verilog", "simulator", "seed", "trace", "timeout")
    given = {name: getattr(options, name) for name in names}
    module, widths, status = module_name(options.unit), Widths.parse(options.widths), 0
    try:
        with progress() as tell:
            passed = bench(options.unit, widths=widths, progress=tell, **given)
        say(*(f"passed  {name}" for name in passed))
        say(f"{module} and the golden model agree bit for bit.")
    except Mismatch as mismatch:
        note(f"openane: {module} failed {mismatch}")
        status = 1
    if options.trace and options.trace.exists():
        say(*how_to_view(options.trace))
    return status
