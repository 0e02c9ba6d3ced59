"""`openane probe`: run published measurements of Apple's silicon, and compare."""

import argparse
import json
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from openane.cli import options as shared
from openane.cli.console import note, print_json, print_table, progress, say
from openane.isa.errors import InputError
from openane.runtime.engine import Engine
from openane.silicon.probes.cases import Case, read_cases

_KINDS = {True: "Arithmetic", False: "Our own packing and folding"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="CASES.json", help="a file of cases")
    shared.add_backend(parser)
    shared.add_config(parser)
    shared.add_json(parser)
    parser.add_argument(
        "--only", action="append", metavar="ID", help="run only these, as in 'acc-*'; repeatable"
    )
    parser.add_argument(
        "--no-fallback", action="store_true", help="run even the largest cases on the RTL"
    )


def execute(options: argparse.Namespace) -> int:
    cases, results = _chosen(read_cases(options.file), options.only), []
    with (
        progress() as tell,
        Engine(options.backend, options.config, progress=tell, warns=False) as chosen,
        Engine("golden", options.config, warns=False) as golden,
    ):
        for number, case in enumerate(cases, 1):
            tell(f"Running case {number} of {len(cases)}, {case.id}")
            engine = chosen if case.suits_rtl or options.no_fallback else golden
            passed, got = case.judge(case.plan.run(engine))
            result = {"id": case.id, "passed": passed, "got": got, "expected": case.expected}
            result |= {"open": case.is_open, "backend": engine.backend}
            results.append(result | {"arithmetic": case.plan.tests_arithmetic})
    verdicts = ["pass" if x["passed"] else "open" if x["open"] else "FAIL" for x in results]
    if options.json:
        print_json(results)
    else:
        _print(results, verdicts)
    if moved := sum(each["backend"] != options.backend for each in results):
        note(f"{moved} of the cases were too large for the RTL, and ran on the golden model.")
    return int("FAIL" in verdicts)


def _chosen(cases: list[Case], patterns: list[str] | None) -> list[Case]:
    if not patterns:
        return cases
    for pattern in patterns:
        if not any(fnmatchcase(case.id, pattern) for case in cases):
            raise InputError(f"no case has an id like {pattern!r}")
    return [case for case in cases if any(fnmatchcase(case.id, p) for p in patterns)]


def _print(results: list[dict[str, Any]], verdicts: list[str]) -> None:
    rows = [
        [each["id"], each["backend"], verdict, _brief(each["got"]), _wanted(each)]
        for each, verdict in zip(results, verdicts, strict=True)
    ]
    print_table(["Case", "Backend", "Result", "Got", "Silicon, where it differs"], rows)
    say("")
    for is_arithmetic, title in _KINDS.items():
        own = [
            v for x, v in zip(results, verdicts, strict=True) if x["arithmetic"] == is_arithmetic
        ]
        if own:
            passed, failed, still_open = map(own.count, ("pass", "FAIL", "open"))
            counts = f"{passed} reproduced, {failed} failed, {still_open} marked open"
            say(f"{title}: {counts} and not reproduced.")


def _wanted(result: dict[str, Any]) -> str:
    return "" if result["passed"] else _brief(result["expected"])


def _brief(value: Any) -> str:
    shown = json.dumps(value).translate(str.maketrans("", "", '"{}[]'))
    return shown if len(shown) <= 60 else f"{shown[:57]}..."
