"""Put faults into the `small` Verilog, one at a time, and see whether the tests notice.

python -m testbenches.tools.mutation [--count N] [--seed N] [--quick] [--only N...]

All faults are compiled into one simulator, and the environment variable MUTANT turns one on. Its
registers and memories start from random bits, or initial values would hide a missing reset.
"""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Callable
from enum import IntEnum

import pytest

from openane import Engine, EngineFault
from openane.cli.console import print_table
from openane.sim.sources import verilog_file
from openane.timing.cycles import estimate_program
from testbenches.stimulus.edge_programs import edge_programs
from testbenches.stimulus.program_generator import generate
from testbenches.tools.mutants import KINDS, sample, with_switches
from testbenches.tools.power_up import scrambled
from testbenches.tools.random_programs import run_case
from testbenches.tools.substitute import CONFIG, library_of, run_tests, substituted

PROGRAMS = range(1000, 1200)
PROGRAMS_PER_POWER_UP = 10
LONGEST_SECONDS = 300
MOST_SURVIVING = 0.05
PATIENCE = 20
"""How many times its estimated cycles a program may take."""
HANGS = ("never went idle", "WATCHDOG")
"""In the message of a run that passed that limit, or stood still."""


class Verdict(IntEnum):
    """Also the exit status of the process that reached it."""

    CAUGHT = 10
    TIMED_OUT = 11
    SURVIVED = 12


class Judge:
    """The random and directed programs, shortest first, and then the project's tests."""

    def __init__(self, *, is_quick: bool) -> None:
        self.is_quick, self.cases = is_quick, []
        with Engine("golden", CONFIG) as golden:
            for case in (*edge_programs().values(), *(generate(seed, CONFIG) for seed in PROGRAMS)):
                cycles = sum(each.cycles for each in estimate_program(case.program, CONFIG))
                self.cases.append((cycles, case, run_case(golden, case)))
        self.cases.sort(key=lambda each: each[0])

    def __call__(self) -> Verdict:
        try:
            verdict = self._try_programs()
        except EngineFault:  # before any run, as when the registers do not answer
            return Verdict.CAUGHT
        if verdict != Verdict.SURVIVED or self.is_quick:
            return verdict
        by_status = {pytest.ExitCode.OK: verdict, pytest.ExitCode.TESTS_FAILED: Verdict.CAUGHT}
        return by_status[run_tests("-x")]

    def _try_programs(self) -> Verdict:
        for first in range(0, len(self.cases), PROGRAMS_PER_POWER_UP):
            with Engine("rtl", CONFIG, stall_seed=first) as engine:
                verdict = self._try_some(engine, self.cases[first : first + PROGRAMS_PER_POWER_UP])
            if verdict != Verdict.SURVIVED:
                return verdict
        return Verdict.SURVIVED

    @staticmethod
    def _try_some(engine: Engine, cases: list) -> Verdict:
        for cycles, case, wanted in cases:
            got = run_case(engine, case, cycle_limit=PATIENCE * cycles)
            if got.fault:
                hangs = any(sign in got.fault for sign in HANGS)
                return Verdict.TIMED_OUT if hangs else Verdict.CAUGHT
            if (got.memory.tobytes(), got.counts) != (wanted.memory.tobytes(), wanted.counts):
                return Verdict.CAUGHT
        return Verdict.SURVIVED


def verdict_on(number: int, judge: Callable[[], Verdict], seconds=LONGEST_SECONDS) -> Verdict:
    """Judge one fault in a process of its own, which the fault may hang."""

    def child() -> None:
        os.environ["MUTANT"] = str(number)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os._exit(judge())

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(seconds)
    if process.is_alive():
        process.kill()
        process.join()
        return Verdict.TIMED_OUT
    if process.exitcode not in list(Verdict):
        raise RuntimeError(f"the judge of fault {number} broke, with status {process.exitcode}")
    return Verdict(process.exitcode)


def has_too_many_survivors(verdicts: list[Verdict]) -> bool:
    return not verdicts or verdicts.count(Verdict.SURVIVED) > MOST_SURVIVING * len(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--count", type=int, default=200)
    add("--seed", type=int, default=0)
    add("--only", type=int, nargs="*", help="try only the faults with these numbers")
    add("--quick", action="store_true", help="try only the random and directed programs")
    options = parser.parse_args()
    verilog = verilog_file(CONFIG, None, print).read_text()
    mutants = sample(verilog, options.count, options.seed)
    judge, tally = Judge(is_quick=options.quick), Counter()
    with substituted(library_of(scrambled(with_switches(verilog, mutants)))):
        assert verdict_on(0, judge) == Verdict.SURVIVED, "the tests fail without any fault"
        for number in options.only or range(1, len(mutants) + 1):
            mutant, verdict = mutants[number - 1], verdict_on(number, judge)
            tally.update([(mutant.kind, verdict), ("all", verdict)])
            if verdict != Verdict.CAUGHT:
                words = verdict.name.lower().replace("_", " ")
                print(f"Fault {number} {words}: {mutant}", flush=True)
    rows = [[kind, *(str(tally[kind, each]) for each in Verdict)] for kind in (*KINDS, "all")]
    print_table(["Kind", ">Caught", ">Timed out", ">Survived"], rows)
    return int(has_too_many_survivors([each for kind, each in tally.elements() if kind == "all"]))


if __name__ == "__main__":
    sys.exit(main())
