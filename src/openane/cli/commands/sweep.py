"""`openane sweep`: one model or program over many configurations."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

from openane.analysis.estimate import estimate_on_rtl
from openane.analysis.fitting import FPGAS, as_toml, candidates, shortage
from openane.analysis.report import Row
from openane.analysis.sweep import as_csv, check_plot, sweep_row, with_pareto_front, write_plot
from openane.cli import options as shared
from openane.cli.console import note, progress, say
from openane.cli.inputs import chosen_inputs, given_inputs
from openane.isa.config import CONFIGS, FULL_CONFIGS, MEMORY_LIMITS, Config, load_config
from openane.isa.errors import InputError
from openane.isa.files import write_file
from openane.isa.program import Program
from openane.runtime.batches import run_once
from openane.runtime.inputs import make_batch
from openane.runtime.preflight import check_program
from openane.runtime.workers import Workers

_KEYS = tuple(Config().sizes())
_BOARD_BUS_BITS = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_program(parser)
    add = parser.add_argument
    add(
        "--config",
        nargs="+",
        action="extend",
        metavar="CONFIG",
        help=f"names or TOML files (default: {', '.join(FULL_CONFIGS)}, or m1 if a number varies)",
    )
    for key in _KEYS:
        add(f"--{key.replace('_', '-')}", type=_numbers, metavar="A,B", help=f"vary {key}")
    shared.add_memory(parser, _numbers, ",...")
    add("--estimate", action="store_true", help="use the cycle model instead of the RTL")
    add(
        "--fits",
        type=str.lower,
        choices=FPGAS,
        metavar="DEVICE",
        help=f"name the fastest configuration for one of {', '.join(FPGAS)}",
    )
    shared.add_inputs(parser)
    add(
        "-o",
        "--output",
        type=shared.output_file,
        metavar="S.csv",
        help="write the CSV here, not to stdout",
    )
    add("--plot", type=shared.output_file, metavar="S.png", help="also draw the results")
    shared.add_workers(parser)


def execute(options: argparse.Namespace) -> int:
    configs = _configs(options)
    shared.check_files(options, [options.output, options.plot], *(options.config or []))
    if options.plot:
        check_plot(options.plot)
    with progress() as tell:
        given = given_inputs(options)
        programs = _programs(options, configs, given, tell)
        rows = with_pareto_front(_rows(options, programs, given, tell), list(programs))
    if options.output:
        write_file(options.output, as_csv(rows))
    else:
        say(*as_csv(rows).splitlines())
    if options.plot:
        write_plot(options.plot, rows)
    if options.fits:
        _name_fastest(options.fits, list(programs), rows)
    return 0


def _searches(options: argparse.Namespace) -> bool:
    """Whether it is left to us which engines to try on the FPGA."""
    is_chosen = options.config or any(getattr(options, key) for key in _KEYS if key != "bus_bits")
    return bool(options.fits and not is_chosen)


def _name_fastest(device: str, configs: list[Config], rows: list[Row]) -> None:
    row, config = min(zip(rows, configs, strict=True), key=lambda x: (x[0]["cycles"], x[0]["luts"]))
    verdict = (
        f"The fastest that fits the {device} is '{config.name}', with {row['cycles']:,} cycles and "
        f"about {row['luts']:,} LUT4s, {row['block_rams']} block RAMs and {row['dsps']} DSP blocks."
    )
    lines = [] if config.name in CONFIGS else ["As a file for --config:", *as_toml(config)]
    note("\n  ".join([verdict, *lines]))


def _configs(options: argparse.Namespace) -> list[Config]:
    """Each named configuration with every combination of the varied numbers, each once."""
    varied = {key: values for key in (*_KEYS, *MEMORY_LIMITS) if (values := getattr(options, key))}
    bases = list(map(load_config, options.config or (["m1"] if varied else FULL_CONFIGS)))
    if _searches(options):
        widths = varied.pop("bus_bits", [_BOARD_BUS_BITS])
        if not (bases := [x for bits in widths for x in candidates(FPGAS[options.fits], bits)]):
            raise InputError(
                f"no engine with such a bus fits the {options.fits}; try --bus-bits 32"
            )
    configs = []
    for base, values in product(bases, product(*varied.values())):
        changes = dict(zip(varied, values, strict=True))
        name = " ".join([base.name, *(f"{key}={value}" for key, value in changes.items())])
        configs.append(replace(base, name=name, **changes))
    return sorted(dict.fromkeys(configs), key=lambda config: config.total_lanes)


def _programs(
    options: argparse.Namespace, configs: list[Config], given: Any, tell: Callable[[str], None]
) -> dict[Config, Program]:
    """All are checked before the first long run. `--fits` leaves out those that will not do."""

    @cache
    def prepared(config: Config) -> Program:
        tell(f"Preparing {options.file.name} for {config.name}")
        program = shared.open_program(options, config, given)
        check_program(program, config)
        return program

    programs: dict[Config, Program] = {}
    reasons = []
    for config in configs:
        if options.fits and (lacking := shortage(config, FPGAS[options.fits])):
            reasons.append(f"'{config.name}' needs {lacking}")
            continue
        try:
            programs[config] = prepared(config)
        except InputError as error:
            if not options.fits:
                raise
            if not programs:  # what even the largest engine refuses is the file's own fault
                prepared(CONFIGS["m1"])
            reasons.append(f"'{config.name}' cannot run it: {error}")
    if not programs:
        heading = f"no configuration both fits the {options.fits} and runs {options.file.name}:"
        raise InputError("\n  ".join([heading, *reasons]))
    for reason in reasons:
        note(f"Left out: {reason}")
    return programs


def _rows(
    options: argparse.Namespace,
    programs: dict[Config, Program],
    given: Any,
    tell: Callable[[str], None],
) -> list[Row]:
    name, configs = options.file.name, list(programs)
    first, estimates = programs[configs[0]], options.estimate or _searches(options)
    inputs = chosen_inputs(first, given, options.seed) if given or not estimates else None
    items = 1 if inputs is None else len(make_batch(first, inputs))
    if estimates:
        guesses = {
            config: estimate_on_rtl(name, program, config) for config, program in programs.items()
        }
        return [
            sweep_row(name, config, "estimate", items * guess["cycles"], items * guess["macs"])
            for config, guess in guesses.items()
        ]
    with Workers(options.jobs, options.scheduler) as workers:
        results = workers.call(
            run_once,
            [("rtl", config, program, inputs) for config, program in programs.items()],
            lambda done: tell(f"Building and running simulators: {done} of {len(configs)} done"),
        )
    pairs = zip(configs, results, strict=True)
    return [sweep_row(name, config, "rtl", done.cycles or 0, done.macs) for config, done in pairs]


def _numbers(text: str) -> list[int]:
    return [shared.positive(part) for part in text.split(",")]
