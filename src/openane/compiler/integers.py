"""Integers are exact or refused: which need two digits, and how large the inputs may be."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from openane.compiler.errors import Unsupported
from openane.compiler.ir.bounds import bounds
from openane.compiler.ir.constants import is_exact
from openane.compiler.ir.evaluate import evaluate
from openane.compiler.ir.graph import Graph, Interval, Model, Node
from openane.compiler.ir.operations import (
    Activation,
    Compare,
    Constant,
    DivMod,
    Index,
    Input,
    Lookup,
    Movement,
    Planar,
    Round,
    Select,
    Sine,
    WeightedSum,
    Window,
)
from openane.compiler.limits import EXACT_INTEGERS
from openane.compiler.ops.linear import is_linear
from openane.compiler.passes.angles import is_followed
from openane.compiler.samples import Samples
from openane.isa.program import WIDE_INTEGERS

Ranges = dict[str, tuple[int, int]]
_ANY_INTEGER = (-WIDE_INTEGERS, WIDE_INTEGERS)


@dataclass(frozen=True)
class Integers:
    """`ranges` are what the inputs on which exact results depend may hold.

    The `members` have to be exact. They keep to their `bounds`, and the `wide` ones outgrow fp16.
    """

    ranges: Ranges = field(default_factory=dict)
    bounds: Mapping[Node, Interval] = field(default_factory=dict)
    members: frozenset[Node] = frozenset()
    wide: frozenset[Node] = frozenset()


def plan_integers(model: Model, samples: Samples) -> Integers:
    """The widest ranges for which all provably stays exact, or else those of the samples."""
    region = _Region(model)
    ranges = {name: (0, 1) for name in region.types}
    misfits = region.plan(ranges)[1]
    if misfits and not samples:
        node, (low, high) = next(iter(misfits.items()))
        raise Unsupported(
            f"'{node.layer}' may have integers from {low:,.0f} to {high:,.0f}, but "
            f"{region.misfit(node)}; if yours stay within that, give samples"
        )
    proven = dict(ranges)
    if not misfits:
        for ends in ((-1, 1), (0, 1), (-1, 0)):  # both ends together, and then each alone
            proven = region.grown(proven, ends)
    for name, (low, high) in proven.items():
        seen = [each[name].astype(float) for each in samples] or [np.zeros(1)]
        ranges[name] = min(low, int(np.min(seen))), max(high, int(np.max(seen)))
    plan = region.plan(ranges)[0]
    if misfits or ranges != proven:
        region.check(plan, samples)
    return plan


def is_widenable(node: Node) -> bool:
    """Whether the pass `integers` can compute it from and to integers of two digits."""
    match op := node.op:
        case Planar() if not is_linear(node):
            return {op.combine, op.reduce} in ({None, "maximum"}, {None, "minimum"})
        case Activation():
            return op.curve.clips is not None
        case DivMod():
            return isinstance(node.inputs[1].op, Constant)
    return is_linear(node) or isinstance(op, Input | Constant | Select | Index | Lookup)


def _operands(node: Node) -> tuple[Node, ...]:
    """The sources that have to be exact if the node has to."""
    if isinstance(node.op, Select):
        return node.inputs[1:]
    if isinstance(node.op, Lookup):
        return node.inputs[:1]
    return node.inputs if is_widenable(node) or isinstance(node.op, Planar | DivMod) else ()


def _sees_all(node: Node) -> bool:
    """A range is for a whole input, so an index that only some of it reaches must not limit it."""
    behind = bounds([node], {})
    return not any(isinstance(x.op, Window) and x.size < x.inputs[0].size for x in behind)


def _behind(nodes: Iterable[Node], sources: Callable[[Node], Iterable[Node]]) -> set[Node]:
    stack = list(found := set(nodes))
    while stack:
        stack += (new := set(sources(stack.pop())) - found)
        found |= new
    return found


class _Region:
    """The nodes that have to be exact."""

    def __init__(self, model: Model) -> None:
        self.graph, self.everything = model.graph, model.graph.nodes()
        self.kinds = {x: model.integers[x] for x in self.everything if x in model.integers}
        """The range of the type of each tensor that the model calls an integer."""
        roots = set(self.kinds)
        roots |= {x for x in self.everything if isinstance(x.op, Index | WeightedSum)}
        roots |= {x.inputs[1] for x in self.everything if isinstance(x.op, Lookup)}
        self.layers = {x.layer for x in roots}
        angles = (x.inputs[0] for x in self.everything if isinstance(x.op, Sine))
        terms = _behind(angles, lambda x: x.inputs if is_followed(x) else ())
        inputs = self.graph.named_inputs
        roots |= terms & {x for name, x in inputs.items() if name in model.integer_inputs}
        self.members = _behind(roots, _operands)
        for node in self.everything:  # what only picks among integers gives integers
            picks = isinstance(op := node.op, Movement) or (isinstance(op, Planar) and op.reduce)
            if picks and is_widenable(node) and self.members.issuperset(node.inputs):
                self.members.add(node)
        reached = bounds(self.members, {})
        self.types = {
            name: model.integer_inputs.get(name, _ANY_INTEGER)
            for name, x in self.graph.named_inputs.items()
            if x in self.members or (x in reached and name in model.integer_inputs)
        }
        self.indices = {
            x: x.op.size for x in self.members if isinstance(x.op, Index) and _sees_all(x)
        }

    def plan(self, ranges: Ranges) -> tuple[Integers, dict[Node, Interval]]:
        """The plan, and the nodes that may not be exact, with the values they may have or read."""
        found = bounds(self.members, ranges)
        wide, held, misfits = set[Node](), set[Node](), dict[Node, Interval]()
        for node in self.everything:
            values = node.inputs[:1] if isinstance(node.op, Lookup) else node.inputs
            read = next((x for x in values if x in wide), None)
            is_member = node in self.members
            must_be_right = is_member or node.layer in self.layers
            if read and must_be_right and not _reads_wide(node, is_member):
                misfits[node] = found[read]
            if not is_member:
                continue
            low, high = found[node]
            is_moved = isinstance(node.op, Movement) and held.issuperset(node.inputs)
            if max(-low, high) <= EXACT_INTEGERS or is_moved or isinstance(node.op, Round):
                held.add(node)
            elif is_widenable(node):
                wide.add(node)
            typed = self.kinds.get(node, found[node])
            least, most = typed if node in held else self._exact_range(node)
            if low < least or high > most:
                misfits[node] = found[node]
        return Integers(dict(ranges), found, frozenset(self.members), frozenset(wide)), misfits

    def _exact_range(self, node: Node) -> Interval:
        limit = WIDE_INTEGERS if node in self.members and is_widenable(node) else EXACT_INTEGERS
        low, high = self.kinds.get(node, _ANY_INTEGER)
        return max(low, -limit), min(high, limit)

    def misfit(self, node: Node) -> str:
        low, high = self._exact_range(node)
        return f"the engine is exact for it only from {low:,.0f} to {high:,.0f}"

    def _troubled(self, ranges: Ranges) -> set[Node]:
        """Those that may be inexact, and indices that may lie outside their axis."""
        plan, misfits = self.plan(ranges)
        for node, size in self.indices.items():
            low, high = plan.bounds[node.inputs[0]]
            if low < -size or high >= size:
                misfits[node] = low, high
        return set(misfits)

    def grown(self, ranges: Ranges, ends: tuple[int, int]) -> Ranges:
        """The ends of all ranges move out at these rates. An input stops short of any trouble."""
        growing, reach = set(ranges), 0
        hopeless = self._troubled(ranges) if growing else set()

        def up_to(size: int) -> Ranges:
            wider = {}
            for name in growing:
                least, most = self.types[name]
                low, high = max(least, ends[0] * size), min(most, ends[1] * size)
                wider[name] = min(ranges[name][0], int(low)), max(ranges[name][1], int(high))
            return ranges | wider

        while growing:
            beyond = WIDE_INTEGERS + 1
            while reach + 1 < beyond:  # bisect for the largest reach that is safe
                middle = (reach + beyond) // 2
                is_safe = self._troubled(up_to(middle)) <= hopeless
                reach, beyond = (middle, beyond) if is_safe else (reach, middle)
            culprits = self._troubled(up_to(beyond)) - hopeless
            ranges = up_to(reach)
            involved = {x for each in culprits for x in (each, *each.inputs)}
            behind = bounds(involved & self.members, {})
            stopped = {x.op.name for x in behind if isinstance(x.op, Input)} & growing
            growing = growing - stopped if stopped else set()
        return ranges

    def check(self, plan: Integers, samples: Samples) -> None:
        """That every integer is exact on the samples, and every index within its axis."""
        graph = Graph(self.graph.inputs, {str(i): x for i, x in enumerate(self.everything)})
        misfits = self.plan(plan.ranges)[1]
        for sample in samples:
            for node, sources, values in evaluate(graph, sample):
                if isinstance(op := node.op, Index):
                    outside = sources[0][(sources[0] < -op.size) | (sources[0] >= op.size)]
                    if outside.size:
                        raise Unsupported(
                            f"'{node.layer}' has the index {outside[0]:,.0f}, "
                            f"but its axis has {op.size:,} places"
                        )
                if node in misfits and (wrong := self._inexact(node, plan, sources, values)).size:
                    raise Unsupported(
                        f"'{node.layer}' has the integer {wrong[0]:,.0f}, but {self.misfit(node)}"
                    )

    def _inexact(
        self, node: Node, plan: Integers, sources: list[np.ndarray], values: np.ndarray
    ) -> np.ndarray:
        low, high = self.kinds.get(node, (-np.inf, np.inf))
        is_wrong = (values < low) | (values > high)
        if node in plan.wide:
            return np.asarray(values[is_wrong | (np.abs(values) > WIDE_INTEGERS)])
        read = [x for x, source in zip(sources, node.inputs, strict=True) if source in plan.wide]
        stored = [*read, values] if node in self.members else read
        return np.concatenate([values[is_wrong], *(x[~is_exact(x)] for x in stored)])


def _reads_wide(node: Node, is_member: bool) -> bool:
    """Whether it gives the right result from a source of two digits. A sign survives rounding."""
    is_sign = isinstance(node.op, Activation) and node.op.curve.name == "step"
    return is_sign or isinstance(node.op, Compare) or (is_member and is_widenable(node))
