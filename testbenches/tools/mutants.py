"""Small faults in the generated Verilog, and one text that can switch on any of them."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

KINDS = ("operator", "constant", "condition", "statement")
SWAPS = {"&": "|", "|": "&", "^": "|", "+": "-", "-": "+", "*": "+", "==": "!=", "!=": "=="}
SWAPS |= {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "<<": ">>", ">>": "<<"}
FROM_ENVIRONMENT = '$c32("atoi(getenv(\\"MUTANT\\"))")'

_ASSIGNMENT = re.compile(
    r"^ +(?:assign |wire (?:\S+ )?)?(?P<target>\w+)(?:\[\S*\])? = (?P<text>.*);$"
)
_CLOCKED = re.compile(r"^ +(?P<statement>(?P<target>\w+)(?:\[.*?\])? <= (?P<text>.*);)$")
_CONDITION = re.compile(r"^ +(?:end )?(?:else )?if \((?P<text>(?!_start).*)\)(?: begin)?$")
_CONSTANT = re.compile(r"(\d+)'([bdh])([0-9a-f]+)\b")
_OPERATOR = re.compile(rf"(?<= )(?:{'|'.join(map(re.escape, SWAPS))})(?= )|~|!(?!=)")
_NO_LOGIC = re.compile(
    r"^  initial begin\n(?:.*\n)*?  end\n|^`ifndef SYNTHESIS\n(?:.*\n)*?`endif", re.M
)


@dataclass(frozen=True)
class Mutant:
    """`after` takes the place of `before`, which starts at `column` of `line`, both from 0."""

    kind: str
    line: int
    column: int
    module: str
    feeds: str
    before: str
    after: str

    def __str__(self) -> str:
        pairs = enumerate(zip(self.before, self.after, strict=False))
        start = max(0, next((at for at, (old, new) in pairs if old != new), 0) - 50)
        before, after = (each[start : start + 80] for each in (self.before, self.after))
        return (
            f"{self.kind} in {self.module}, line {self.line + 1}, at {self.feeds}: "
            f"`{before}` becomes `{after}`"
        )

    def switched(self, line: str, number: int) -> str:
        if self.kind == "statement":
            choice = f"begin if (_mutant != {number}) {self.before} end"
        else:
            choice = f"_mutant == {number} ? ({self.after}) : ({self.before})"
        return line[: self.column] + choice + line[self.column + len(self.before) :]


def sample(verilog: str, count: int, seed: int) -> list[Mutant]:
    """`count` faults on different lines, of each kind in turn."""
    rng = random.Random(seed)
    found, chosen = list(candidates(verilog, rng)), {}
    rng.shuffle(found)
    for number in range(count):
        kind = KINDS[number % len(KINDS)]
        mutant = next(each for each in found if each.kind == kind and each.line not in chosen)
        chosen[mutant.line] = mutant
    return list(chosen.values())


def with_switches(verilog: str, mutants: list[Mutant], selector: str = FROM_ENVIRONMENT) -> str:
    """The text in which `selector` gives the number of the one active fault, from 1, or 0."""
    lines = _unwrapped(verilog).splitlines()
    for number, mutant in enumerate(mutants, 1):
        lines[mutant.line] = mutant.switched(lines[mutant.line], number)
    switch = f"integer _mutant; initial _mutant = {selector};\n"
    return re.sub(r"^module [^;]*;\n", lambda m: m[0] + switch, "\n".join(lines) + "\n", flags=re.M)


def candidates(verilog: str, rng: random.Random) -> Iterator[Mutant]:
    logic = _NO_LOGIC.sub(lambda found: "\n" * found[0].count("\n"), _unwrapped(verilog))
    lines, module = logic.splitlines(), ""
    for number, line in enumerate(lines):
        module = line[7:].partition("(")[0] if line.startswith("module ") else module
        if match := _CONDITION.match(line):
            target = next(filter(None, lines[number + 1 :])).strip()[:60]
            faults = [("condition", "text", f"!({match['text']})")]
        elif (match := _CLOCKED.match(line) or _ASSIGNMENT.match(line)) and "&{1'b0," not in line:
            target = match["target"]
            faults = [("statement", "statement", "")] * (match.re is _CLOCKED)
            faults += [("operator", "text", _other_operator(match["text"], rng))]
            faults += [("constant", "text", _other_constant(match["text"], rng))]
        else:
            continue
        for kind, part, after in faults:
            if after is not None:
                yield Mutant(kind, number, match.start(part), module, target, match[part], after)


def _unwrapped(verilog: str) -> str:
    """Each statement on one line, which empty ones follow so that all keep their numbers."""
    lines, result, start = verilog.splitlines(), [], 0
    for line in lines:
        opening = result[start] if result else ""
        if _indent(line) == _indent(opening) + 4 and not opening.startswith(("`", "//")):
            result[start] += f" {line.strip()}"
            result.append("")
        else:
            start = len(result)
            result.append(line)
    return "\n".join(result) + "\n"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _other_operator(formula: str, rng: random.Random) -> str | None:
    """Swap one of its operators, or drop a negation."""
    if not (operators := list(_OPERATOR.finditer(formula))):
        return None
    found = rng.choice(operators)
    return formula[: found.start()] + SWAPS.get(found[0], "") + formula[found.end() :]


def _other_constant(formula: str, rng: random.Random) -> str | None:
    """Flip the lowest bit of one of its constants."""
    if not (constants := list(_CONSTANT.finditer(formula))):
        return None
    found = rng.choice(constants)
    width, base, digits = found.groups()
    flipped = int(digits, {"b": 2, "d": 10, "h": 16}[base]) ^ 1
    return f"{formula[: found.start()]}{width}'h{flipped:x}{formula[found.end() :]}"
