"""Verilog's wires and expressions.

Every operand has exactly the width of its operation, so an expression means the same wherever it
stands, and no tool has to extend or cut anything.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from openane.hdl.emit.netlist import Bits

LARGEST_INLINED = 6
"""Operands that an expression may have and still become part of another."""
_CHAINING = ("&", "|", "^", "+")


@dataclass(eq=False, slots=True)
class Wire:
    name: str
    bits: Bits
    low: int = 0
    """The number of its first bit, which is as in the source."""
    formula: "Term | None" = None
    direction: str = ""
    is_variable: bool = False
    is_nameless: bool = False
    """The source has no name for it, so its formula may take its place."""

    @property
    def range(self) -> str:
        return f"[{self.low + len(self.bits) - 1}:{self.low}] " * (len(self.bits) + self.low > 1)

    @property
    def whole(self) -> "Slice":
        return Slice(self, 0, len(self.bits))


class Slice(NamedTuple):
    wire: Wire
    start: int
    width: int


class Formula(NamedTuple):
    """`template` has a `%s` for each operand.

    `binding` is the symbol of a binary operator, or "?", "unary", "reduction", or "" if the
    template's own brackets hold it together.
    """

    binding: str
    template: str
    operands: "tuple[Term, ...]"


Term = str | Slice | Formula


def binary(symbol: str, *operands: Term) -> Term:
    chain = Formula(symbol, f" {symbol} ".join(["%s"] * len(operands)), operands)
    return chain if len(operands) > 1 else operands[0]


def negation(bit: Term) -> Term:
    return Formula("unary", "!%s", (bit,))


def choice(condition: Term, chosen: Term, otherwise: Term) -> Term:
    if otherwise == "1'b0":
        return condition if chosen == "1'b1" else binary("&", condition, chosen)
    return Formula("?", "%s ? %s : %s", (condition, chosen, otherwise))


def bracketed(template: str, *operands: Term) -> Formula:
    return Formula("", template, operands)


def concatenation(parts: list[Term]) -> Term:
    """Of parts that are given highest first."""
    template = "{" + ", ".join(["%s"] * len(parts)) + "}"
    return parts[0] if len(parts) == 1 else bracketed(template, *parts)


def repetition(count: int, term: Term) -> Term:
    return bracketed(f"{{{count}{{%s}}}}", term)


def number(value: int, width: int) -> str:
    if width == 1:
        return f"1'b{value}"
    return f"{width}'d{value}" if value < 256 else f"{width}'h{value:x}"


def text(term: Term) -> str:
    if isinstance(term, str):
        return term
    if isinstance(term, Slice):
        wire, low = term.wire, term.wire.low + term.start
        if term.width == len(wire.bits):
            return wire.name
        return f"{wire.name}[{f'{low + term.width - 1}:' * (term.width > 1)}{low}]"
    parts = (
        f"({text(each)})" if _needs_brackets(term, place, each) else text(each)
        for place, each in enumerate(term.operands)
    )
    return term.template % tuple(parts)


def _needs_brackets(outer: Formula, place: int, inner: Term) -> bool:
    """Also where Verilog's precedence would do, since few people know it by heart."""
    if not outer.binding or not isinstance(inner, Formula) or not inner.binding:
        return False
    if outer.binding == "?":
        return inner.binding == "?" and place < 2
    if inner.binding == "unary":
        return outer.binding in ("unary", "reduction")
    return not (inner.binding == outer.binding and inner.binding in _CHAINING and place == 0)


def slices(terms: Iterable[Term | None]) -> Iterator[Slice]:
    for term in terms:
        if isinstance(term, Slice):
            yield term
        elif isinstance(term, Formula):
            yield from slices(term.operands)


def cone(terms: Iterable[Term | None]) -> list[Wire]:
    """The wires that these terms depend on, each after those that its formula reads."""
    order, seen = [], set()
    stack = [(each.wire, False) for each in slices(terms)][::-1]
    while stack:
        wire, is_complete = stack.pop()
        if is_complete:
            order.append(wire)
        elif wire not in seen:
            seen.add(wire)
            stack += [(wire, True), *[(each.wire, False) for each in slices([wire.formula])][::-1]]
    return order


class Inliner:
    """Puts the formula of a nameless wire in the place of its only use."""

    def __init__(self, roots: list[Term]) -> None:
        wires = cone(roots)
        self._uses = Counter(each.wire for each in slices([*roots, *(w.formula for w in wires)]))
        self._ready: set[Wire] = set()
        for wire in wires:
            if wire.formula is not None:
                wire.formula = self.applied(wire.formula)
                if wire.is_nameless and len(list(slices([wire.formula]))) <= LARGEST_INLINED:
                    self._ready.add(wire)

    def applied(self, term: Term) -> Term:
        if isinstance(term, Formula):
            return term._replace(operands=tuple(map(self.applied, term.operands)))
        if isinstance(term, Slice) and term.wire in self._ready and term == term.wire.whole:
            return (self._uses[term.wire] == 1 and term.wire.formula) or term
        return term


def unread(wires: Iterable[Wire], terms: Iterable[Term | None]) -> list[Term]:
    """The bits of `wires` that none of the terms reads."""
    masks: dict[Wire, int] = {}
    for wire, start, width in slices(terms):
        masks[wire] = masks.get(wire, 0) | (1 << width) - 1 << start
    found: list[Term] = []
    for wire in wires:
        left = (1 << len(wire.bits)) - 1 & ~masks.get(wire, 0)
        while left:
            lowest = left & -left
            run = left & ~(left + lowest)
            found.append(Slice(wire, lowest.bit_length() - 1, run.bit_count()))
            left ^= run
    return found
