"""`openane demo`: classify handwritten digits on the RTL, and check every bit."""

import argparse
from pathlib import Path

import numpy as np

from openane.cli import options as shared
from openane.cli.console import note, progress, say
from openane.demo.network import demo_digits, demo_program
from openane.isa.config import load_config
from openane.isa.descriptions import describe
from openane.isa.files import check_outputs, make_folder
from openane.runtime.engine import Engine, Result
from openane.sim.build import can_write_fst
from openane.sim.devices import missing_tool
from openane.sim.failures import BuildFailure
from openane.sim.layouts import how_to_view, layout_paths

DIGITS = 4
SHADES = " .:+#"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_config(parser, default="small")
    help_text = "where the waveform goes (default openane-demo)"
    parser.add_argument(
        "-o", "--output", type=Path, default="openane-demo", metavar="DIR", help=help_text
    )


def execute(options: argparse.Namespace) -> int:
    config, missing = load_config(options.config), missing_tool()
    make_folder(options.output)
    if missing:
        note(f"Using Amaranth's simulator, which is slow. For the fast one: {missing}.")
    program, (images, labels) = demo_program(config), demo_digits()

    def traced(name: str, digits: int) -> tuple[Path, Result]:
        path = options.output / name
        check_outputs([path, *layout_paths(path)])
        with progress() as tell, Engine("rtl", config, trace=path, progress=tell) as engine:
            return path, engine.run(program, {"digit": images[:digits]})

    try:
        suffix = "fst" if not missing and can_write_fst() else "vcd"
        waveform, result = traced(f"demo.{suffix}", 1 if missing else DIGITS)
    except BuildFailure:  # Amaranth's simulator can stand in for a .vcd, and says why it does
        waveform, result = traced("demo.vcd", 1)
    images, labels = images[: result.batch], labels[: result.batch]
    with Engine("golden", config) as golden:
        wanted = golden.run(program, {"digit": images}).outputs["scores"]
    scores = result.outputs["scores"]

    say(
        f"A network of {program.task_count} tasks, on {config.cores} x {config.lanes} lanes of RTL:"
    )
    for number, (task, counters) in enumerate(zip(program.tasks, result.counters, strict=True)):
        say(f"  task {number}: {describe(task)}, {counters.cycles // len(images):,} cycles")
    say()
    for row in np.ceil(images.transpose(1, 0, 2) / images.max() * (len(SHADES) - 1)).astype(int):
        say("  " + "  ".join("".join(2 * SHADES[shade] for shade in each) for each in row).rstrip())
    guesses = zip(scores.argmax(axis=1), labels, strict=True)
    say("  " + "".join(f"{f'read {guess}, is {label}':<18}" for guess, label in guesses).rstrip())
    say()
    agrees = np.array_equal(scores.view(np.uint16), wanted.view(np.uint16))
    say(
        f"The RTL and the golden model {'agree bit for bit' if agrees else 'DIFFER'} in the scores."
    )
    say(*how_to_view(waveform))
    return int(not agrees)
