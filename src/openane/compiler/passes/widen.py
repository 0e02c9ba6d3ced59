"""Computing integers that fp16 cannot hold from two digits, and dividing integers exactly.

A wide integer is a `Linear` sum of exact fp16 tensors. The planar engine adds such terms without
rounding, so it gives any small difference exactly, and the sign of a large one.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from openane.compiler.integers import Integers, is_widenable
from openane.compiler.ir.graph import UNBOUNDED, Graph, Interval, Node, name_layer
from openane.compiler.ir.operations import (
    Activation,
    Compare,
    Constant,
    DivMod,
    Index,
    Input,
    Lookup,
    Planar,
    Reduction,
    Select,
)
from openane.compiler.limits import EXACT_INTEGERS
from openane.compiler.ops.arithmetic import by_sign, compare, multiply, rounded_by, where
from openane.compiler.ops.linear import Linear, applied, is_linear
from openane.compiler.ops.reductions import reduce
from openane.compiler.ops.shaping import as_node, broadcast, placeholder, stack, take
from openane.compiler.recipes.rounding import divided_at_run_time
from openane.compiler.samples import Samples
from openane.isa.program import WIDE_INTEGERS, to_digits
from openane.isa.task import RADIX

_MOST_TERMS = 6


def widen(graph: Graph, plan: Integers) -> tuple[Graph, set[str]]:
    """The new graph, and its inputs and outputs that have gained a last axis of two digits."""
    if not plan.wide and not any(isinstance(x.op, DivMod | Index) for x in graph.nodes()):
        return graph, set()
    widener = _Widener(plan)
    for node in graph.nodes():
        widener.add(node)
    outputs = {}
    for name, node in graph.outputs.items():
        outputs[name] = stack(widener.digits(node), -1) if node in plan.wide else widener.new[node]
        name_layer(outputs[name], node.layer)
    named = [*graph.named_inputs.items(), *graph.outputs.items()]
    inputs = tuple(widener.inputs.get(node) or widener.new[node] for node in graph.inputs)
    return Graph(inputs, outputs), {name for name, node in named if node in plan.wide}


def with_digits(samples: Samples, names: Collection[str]) -> Samples:
    return [
        {name: to_digits(x) if name in names else x for name, x in each.items()} for each in samples
    ]


def _joined(high: Node, low: Node) -> Linear:
    return Linear.of(high) * RADIX + Linear.of(low)


def _whole_part(x: Linear) -> Node:
    """The integer just below or just above, up to 2,048."""
    return rounded_by("trunc", x.value())


def _split(x: Linear) -> tuple[Node, Node]:
    """The low digit may have either sign."""
    if not x.terms:
        known = np.divmod(np.broadcast_to(x.offset, x.shape), RADIX)
        return as_node(known[0]), as_node(known[1])
    high = _whole_part(x * (1 / RADIX))
    return high, (x - Linear.of(high) * RADIX).value()


def _is_negative(x: Linear) -> Linear:
    return Linear.of(compare("<", x.value(), 0.0))


def _chosen(condition: Node, a: Linear, b: Linear) -> Linear:
    return _joined(*(where(condition, *pair) for pair in zip(_split(a), _split(b), strict=True)))


def _extreme(kind: str, a: Linear, b: Linear) -> Linear:
    return _chosen(compare(">" if kind == "maximum" else "<", (a - b).value(), 0.0), a, b)


def _reduced(kind: Reduction, x: Linear, axes: tuple[int, ...]) -> Linear:
    top = Linear.of(reduce(kind, _split(x)[0], axes)) * RADIX
    return top + Linear.of(reduce(kind, (x - top).value(), axes))


def _divided(op: DivMod, a: Linear, b: np.ndarray, bounds: Interval) -> Linear:
    """The estimate is the right quotient or its neighbour, and the remainder's sign tells which."""
    quotient = Linear.of(0.0)
    if max(-bounds[0], bounds[1]) > EXACT_INTEGERS * np.abs(b).min():
        quotient = Linear.of(_whole_part(a * (1 / (RADIX * b)))) * RADIX
    quotient += Linear.of(_whole_part((a - quotient * b) * (1 / b)))
    rest = (a - quotient * b) * np.sign(b)
    if op.floors or (bounds[0] >= 0 and b.min() > 0):
        quotient -= _is_negative(rest)
    else:
        sign = by_sign((a * np.sign(b)).value(), -1, 0, 1)
        is_past = compare("<", multiply(sign, by_sign(rest.value(), -1, 0, 1)), 0.0)
        quotient -= Linear.of(multiply(sign, is_past))
    return a - quotient * b if op.is_remainder else quotient


class _Widener:
    def __init__(self, plan: Integers) -> None:
        self.plan = plan
        self.inputs: dict[Node, Node] = {}
        self.new: dict[Node, Node] = {}
        """Each node in fp16. A wide one is rounded there, for those who read it as a float."""
        self._sums: dict[Node, Linear] = {}
        self._digits: dict[Node, tuple[Node, Node]] = {}

    def add(self, node: Node) -> None:
        op, plan = node.op, self.plan
        reads_wide = not plan.wide.isdisjoint(node.inputs)
        is_exact = node in plan.wide or (reads_wide and node in plan.members and is_widenable(node))
        if is_exact or (isinstance(op, DivMod | Index) and is_widenable(node)):
            total = self._computed(node)
            if node in plan.wide:
                is_long = len(total.terms) > _MOST_TERMS
                self._sums[node] = _joined(*_split(total)) if is_long else total
            made = broadcast(total.value(), node.shape)
        elif isinstance(op, Compare) and reads_wide:
            a, b = map(self._sum, node.inputs)
            made = compare(op.relation, (a - b).value(), 0.0)
        elif isinstance(op, Lookup):
            made = self._looked_up(node, self.new[node.inputs[0]])
        elif isinstance(op, DivMod):
            made = divided_at_run_time(op, *(self.new[each] for each in node.inputs))
        else:
            made = replace(node, inputs=tuple(self.new[each] for each in node.inputs))
        if not made.layer and node not in plan.wide:
            made.tensor = node.tensor
        name_layer(made, node.layer)
        self.new[node] = made

    def digits(self, node: Node) -> tuple[Node, Node]:
        if node not in self._digits:
            low, high = self.plan.bounds.get(node, UNBOUNDED)
            is_small = max(-low, high) <= EXACT_INTEGERS
            pair = (as_node(0.0), self.new[node]) if is_small else _split(self._sum(node))
            self._digits[node] = broadcast(pair[0], node.shape), broadcast(pair[1], node.shape)
        return self._digits[node]

    def _sum(self, node: Node) -> Linear:
        return self._sums.get(node) or Linear.of(self.new[node])

    def _looked_up(self, node: Node, table: Node) -> Node:
        return Node(node.op, (table, stack(self.digits(node.inputs[1]), -1)), node.shape)

    def _computed(self, node: Node) -> Linear:
        sources = [self._sum(each) for each in node.inputs]
        if is_linear(node):
            return applied(node, sources)
        match op := node.op:
            case Input():
                pairs = self.inputs[node] = placeholder(op.name, (*node.shape, 2))
                self._digits[node] = take(pairs, -1, 0), take(pairs, -1, 1)
                return _joined(*self._digits[node])
            case Index():
                may_be_negative = self.plan.bounds.get(node.inputs[0], UNBOUNDED)[0] < 0
                x = sources[0]
                return x + _is_negative(x) * op.size if may_be_negative else x
            case Lookup():
                return _joined(*(self._looked_up(node, x) for x in self.digits(node.inputs[0])))
            case Select():
                return _chosen(self.new[node.inputs[0]], *sources[1:])
            case DivMod():
                bounds = self.plan.bounds.get(node.inputs[0], UNBOUNDED)
                return _divided(op, sources[0], sources[1].offset, bounds)
            case Planar(reduce="maximum" | "minimum" as kind):
                return _reduced(kind, sources[0], op.axes)
            case Planar(combine="maximum" | "minimum" as kind):
                return _extreme(kind, *sources)
            case Activation() if op.curve.clips:
                x = sources[0]
                for end, level in zip(("maximum", "minimum"), op.curve.clips, strict=True):
                    is_reached = abs(level) <= WIDE_INTEGERS
                    x = _extreme(end, x, Linear.of(level)) if is_reached else x
                return x
        assert isinstance(op, Constant)
        return Linear.of(node)
