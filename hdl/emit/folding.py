"""Replace cells that only pass on constants or other nets, which lint tools would point out."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, product, starmap
from typing import Any

from openane.hdl.emit.netlist import (
    CELL_SHIFT,
    Assign,
    Bits,
    Body,
    Branch,
    Cell,
    Netlist,
    Operator,
    Process,
    Switch,
    Test,
    assignments,
    constant,
    nets,
    restricted,
    value_of,
)

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ORDERINGS = {kind + symbol: test for kind in "us" for symbol, test in _ORDERINGS.items()}
_ARITHMETIC: dict[str, Any] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "neg": operator.neg},
    **{"~": operator.invert, "^": operator.xor, "==": operator.eq, "!=": operator.ne},
}


def fold(netlist: Netlist) -> None:
    cells, numbers = netlist.cells, count(max(netlist.cells) + 1)
    replaced: dict[int, int] = {}

    def current(bits: Bits) -> Bits:
        while not replaced.keys().isdisjoint(bits):
            bits = tuple(map(replaced.get, bits, bits))
        return bits

    def is_outdated(cell: Cell) -> bool:
        return not all(map(replaced.keys().isdisjoint, _mentioned(cell)))

    pending = list(cells.values())
    while pending:
        for cell in pending:
            cell.operands, result = tuple(map(current, cell.operands)), None
            if isinstance(cell, Operator):
                result = _result_of(cell)
            elif isinstance(cell, Process):
                cell.body = _folded(cell.body, current)
                if cell.init is None:
                    result, parts = _split(cell, numbers)
                    cells |= {part.index: part for part in parts}
            if result is not None:
                replaced |= zip(nets(cell.index, 0, cell.width), result, strict=True)
                del cells[cell.index]
        pending = list(filter(is_outdated, cells.values()))
    netlist.rewire(current)


def _mentioned(cell: Cell) -> Iterator[Bits]:
    """Its inputs, and the conditions of its empty branches, by which switches are matched."""
    yield from cell.operands
    bodies = [cell.body] if isinstance(cell, Process) else []
    for body in bodies:
        for each in body:
            if isinstance(each, Assign):
                yield each.value
            else:
                bodies += [branch.body for branch in each.branches]
                yield from (bits for branch in each.branches for bits, _ in branch.tests or ())


def _result_of(cell: Operator) -> Bits | None:
    """The nets that an operator's output equals, if it needs no logic."""
    symbol, operands, width = cell.symbol, cell.operands, cell.width
    values, (a, b) = [value_of(each) for each in operands], (operands[0], operands[-1])
    if not width:
        return ()
    if symbol in _ARITHMETIC and None not in values:
        return constant(_ARITHMETIC[symbol](*values), width)
    if symbol in ("+", "-", "^") and values[1] == 0:
        return a
    if symbol in ("+", "^") and values[0] == 0:
        return b
    if symbol in ("*", "u//", "u%") and 0 in values:
        return constant(0, width)
    if symbol == "m" and (values[0] is not None or operands[1] == b):
        return operands[1] if values[0] else b
    if symbol in ("&", "|"):
        return _masked(a, b, neutral=int(symbol == "&"))
    if symbol in ("<<", "u>>", "s>>", "part") and values[1] is not None:
        places, fill = min(values[1] * cell.stride, len(a)), a[-1] if symbol == "s>>" else 0
        return ((0,) * places + a if symbol == "<<" else a[places:] + (fill,) * width)[:width]
    if symbol in ("b", "r|", "r&"):
        neutral = int(symbol == "r&")
        left = set(a) - {neutral} or {neutral}
        return (1 - neutral,) if 1 - neutral in left else tuple(left) if len(left) == 1 else None
    if symbol in ("==", "!=") and any(x + y == 1 for x, y in zip(a, b, strict=True)):
        return (int(symbol == "!="),)
    if symbol in ORDERINGS:
        ends = (_bounds(each, signed=symbol[0] == "s") for each in operands)
        outcomes = set(starmap(ORDERINGS[symbol], product(*ends)))
        return (int(outcomes.pop()),) if len(outcomes) == 1 else None
    return None


def _masked(a: Bits, b: Bits, neutral: int) -> Bits | None:
    if any(min(x, y) > 1 and x != y for x, y in zip(a, b, strict=True)):
        return None
    pairs = zip(a, b, strict=True)
    return tuple(y if x == neutral else x if y == neutral else min(x, y) for x, y in pairs)


def _bounds(bits: Bits, *, signed: bool) -> tuple[int, int]:
    low = high = 0
    for place, net in enumerate(bits):
        weight = -(1 << place) if signed and place == len(bits) - 1 else 1 << place
        choices = (0, weight) if net > 1 else (net * weight,)
        low, high = low + min(choices), high + max(choices)
    return low, high


def _folded(body: Body, current: Callable[[Bits], Bits]) -> Body:
    """The statements on the current nets, without branches that constants decide."""
    result: Body = []
    for each in body:
        if isinstance(each, Assign):
            result.append(Assign(each.target, current(each.value)))
            continue
        branches = []
        for tests, inner in each.branches:
            left = [test for bits, value in tests or () if (test := _open(current(bits), value))]
            if tests is None or ((), 0) in left:
                branches.append(Branch(None, _folded(inner, current)))
                break
            if left:
                branches.append(Branch(tuple(left), _folded(inner, current)))
        if branches and branches[0].tests is None:
            result += branches[0].body
        elif any(branch.body for branch in branches):
            result.append(Switch(branches, each.order))
    return _without_repeats(_without_overridden(result))


def _without_repeats(body: Body) -> Body:
    """Join neighbouring `if`s that do the same, as a block's own reset and `rst` do."""
    result: Body = []
    for each in body:
        first, second = _plain_if(result[-1]) if result else None, _plain_if(each)
        if first and second and first.body == second.body and isinstance(each, Switch):
            tests = dict.fromkeys((first.tests or ()) + (second.tests or ()))
            result[-1] = Switch([Branch(tuple(tests), second.body)], each.order)
        else:
            result.append(each)
    return result


def _plain_if(statement: Assign | Switch) -> Branch | None:
    """Its one branch, if it has no `else`."""
    branches = statement.needed() if isinstance(statement, Switch) else []
    return branches[0] if len(branches) == 1 and branches[0].tests else None


def _without_overridden(body: Body) -> Body:
    """Drop what a switch does to bits that are set after it, which Yosys 0.69 would get wrong."""
    result: Body = []
    for each in body:
        if isinstance(each, Assign) and any(isinstance(x, Switch) for x in result):
            result = _outside(result, each.target, each.target + len(each.value))
        result.append(each)
    return result


def _outside(body: Body, low: int, high: int) -> Body:
    kept: Body = []
    for each in body:
        if isinstance(each, Assign):
            below, above = each.value[: max(low - each.target, 0)], max(high, each.target)
            parts = Assign(each.target, below), Assign(above, each.value[above - each.target :])
            kept += [part for part in parts if part.value]
        else:
            branches = [Branch(tests, _outside(inner, low, high)) for tests, inner in each.branches]
            kept += [Switch(branches, each.order)] * any(branch.body for branch in branches)
    return kept


def _open(bits: Bits, value: int) -> Test | None:
    """What is left to test beside the constants, or None if those already differ."""
    if min(bits, default=2) > 1:
        return bits, value
    pairs = list(zip(bits, constant(value, len(bits)), strict=True))
    if any(net + wanted == 1 for net, wanted in pairs):
        return None
    pairs = [pair for pair in pairs if pair[0] > 1]
    return tuple(net for net, _ in pairs), sum(bit << n for n, (_, bit) in enumerate(pairs))


def _split(cell: Process, numbers: Iterator[int]) -> tuple[Bits | None, list[Process]]:
    """Take combinational logic apart into fields that are set together, and plain connections.

    A struct would otherwise seem to depend on itself, and its unread fields would stay.
    """
    base = cell.index << CELL_SHIFT
    cell.body = restricted(cell.body, base, base + cell.width)
    switches: Body = [each for each in cell.body if isinstance(each, Switch)]
    spans: list[list[int]] = []
    for low, size in sorted({(each.target, len(each.value)) for each in assignments(switches)}):
        if spans and low < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], low + size)
        else:
            spans.append([low, low + size])
    if spans == [[base, base + cell.width]]:
        return None, []
    result, parts = [0] * cell.width, []
    for each in cell.body:
        if isinstance(each, Assign):
            result[each.target - base : each.target - base + len(each.value)] = each.value
    for low, high in spans:
        index = next(numbers)
        body = restricted(cell.body, low, high, (index << CELL_SHIFT) - low)
        parts.append(replace(cell, index=index, width=high - low, body=body))
        result[low - base : high - base] = nets(index, 0, high - low)
    return tuple(result), parts
