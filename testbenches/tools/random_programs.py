"""Compare the RTL with the golden model on random programs, and shrink those that differ.

python -m testbenches.tools.random_programs --seeds 0:100 --config small --stalls
"""

import argparse
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from openane import Config, Engine, EngineFault, InputError, Mismatch
from openane.isa.config import CONFIGS, FEATURES, load_config
from openane.isa.descriptor import changed_fields
from openane.runtime.check import check_tasks
from openane.runtime.inputs import make_batch
from openane.runtime.preflight import check_program
from testbenches.stimulus.choices import Choices, shrink
from testbenches.stimulus.program_generator import Case, generate

TESTED_CONFIGS = CONFIGS | {
    "odd": Config(cores=1, lanes=32, kmem_bytes=1024, bus_bits=128, name="odd"),
    "rich": Config(
        cores=4, lanes=32, kmem_bytes=2048, bus_bits=128, name="rich",
        **dict.fromkeys(("gates", *FEATURES), True),
    ),
}  # fmt: skip
"""`rich` has every unit of `m1`, builds faster, and has so little KMem that it often parks sums."""
QUICK_SEEDS = range(200)
"""The programs that CI runs, in equal shares on each configuration with and without stalls."""
UNWRITTEN = 0x7EAA


@dataclass(frozen=True)
class Outcome:
    """All of memory as halfwords, each task's saturated and infinite counts, and any fault."""

    memory: np.ndarray
    counts: list[tuple[int, int]]
    fault: str | None
    bars: tuple[int, ...]


def run_case(engine: Engine, case: Case, **request: int) -> Outcome:
    loaded = engine.load(case.program, fill=UNWRITTEN)
    loaded.request = replace(loaded.request, **request)
    for tensor in case.program.inputs:
        loaded.write(tensor, case.inputs[tensor.name])
    try:
        counts = [(each.saturated, each.infinite) for each in engine.execute(loaded).counters]
    except EngineFault as fault:
        return Outcome(np.zeros(0), [], str(fault), loaded.request.bars)
    memory = np.frombuffer(loaded.device.read_memory(0, loaded.memory_bytes), "<u2")
    return Outcome(memory, counts, None, loaded.request.bars)


def difference(engine: Engine, case: Case) -> str | None:
    """How the engine differs from the golden model, in any task's result or in all of memory."""
    with Engine("golden", engine.config) as golden:
        wanted = run_case(golden, case)
        assert wanted.fault is None, f"the generator made an invalid program: {wanted.fault}"
        got = run_case(engine, case)
        if got.fault:
            return got.fault
        try:
            check_tasks(engine, golden, case.program, make_batch(case.program, case.inputs), None)
        except Mismatch as mismatch:
            return str(mismatch)
    if len(wrong := np.flatnonzero(got.memory != wanted.memory)):
        base, bar = max((base, bar) for bar, base in enumerate(got.bars) if base <= 2 * wrong[0])
        listing = ", ".join(
            f"+{2 * i - base}: {got.memory[i]:04x} for {wanted.memory[i]:04x}" for i in wrong[:8]
        )
        return f"{len(wrong)} halfwords differ; bytes from BAR {bar}, got for golden: {listing}"
    if got.counts != wanted.counts:
        return f"(saturated, infinite) by task is {got.counts}, but golden has {wanted.counts}"
    return None


def explain(engine: Engine, seed: int, *, shrinks: bool = True) -> str:
    """The smallest program found that still differs."""
    choices = Choices(seed)
    if shrinks:
        choices = shrink(
            seed, lambda trial: difference(engine, generate(trial, engine.config)) is not None
        )
    case = generate(choices, engine.config)
    lines = [f"run again{' and shrunk' * shrinks}: {difference(engine, case) or 'no difference'}"]
    for number, task in enumerate(case.program.tasks):
        fields = ", ".join(f"{name}={value}" for name, value in changed_fields(task).items())
        lines.append(f"  task {number}: {fields}")
    if choices.fixed:
        lines.append(f"  to rebuild it: generate(Choices({seed}, {choices.fixed}))")
    return "\n".join(lines)


def fits(case: Case, config: Config) -> bool:
    """Whether it needs no more L2, and no longer axes, than the configuration has."""
    try:
        check_program(case.program, config)
    except InputError as error:
        if not re.search("bytes of L2|is too large", str(error)):
            raise
        return False
    return True


def fitting_seeds(seeds: Iterable[int], config: Config) -> list[int]:
    return [seed for seed in seeds if fits(generate(seed, config), config)]


def failures(engine: Engine, seeds: Iterable[int], *, shrinks: bool = True) -> Iterator[str]:
    for seed in seeds:
        if found := difference(engine, generate(seed, engine.config)):
            details = explain(engine, seed, shrinks=shrinks)
            yield f"seed {seed} in configuration {engine.config.name}: {found}\n{details}"


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("--seeds", default="0:100", metavar="A:B", help="seeds A to B - 1")
    parser.add_argument(
        "--config", default="small", help=f"{', '.join(TESTED_CONFIGS)} or a TOML file"
    )
    parser.add_argument("--stalls", action="store_true", help="stall the bus at random")
    parser.add_argument("--no-shrink", action="store_true", help="print failures as generated")
    parser.add_argument("--keep-going", action="store_true", help="do not stop at a failure")
    options = parser.parse_args()
    first, _, last = options.seeds.partition(":")
    seeds = range(int(first), int(last or int(first) + 1))
    config, count = TESTED_CONFIGS.get(options.config) or load_config(options.config), 0
    fitting = fitting_seeds(seeds, config)
    with Engine("rtl", config, stall_seed=seeds.start if options.stalls else None) as engine:
        for report in failures(engine, fitting, shrinks=not options.no_shrink):
            print(report, flush=True)
            count += 1
            if not options.keep_going:
                return 1
    too_large = len(seeds) - len(fitting)
    print(f"{len(fitting) - count} programs agree, {count} differ, {too_large} are too large")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
