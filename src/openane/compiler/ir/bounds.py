"""The least and the greatest value that tensors can have, given those of the inputs."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from openane.compiler.ir import curves
from openane.compiler.ir.graph import UNBOUNDED, Interval, Node
from openane.compiler.ir.operations import (
    Activation,
    Affine,
    Compare,
    Constant,
    Conv,
    DivMod,
    Index,
    Input,
    Lookup,
    MatMul,
    MaxPool,
    Movement,
    Pad,
    Planar,
    Quantize,
    Round,
    Select,
    WeightedSum,
)
from openane.isa.tables import FP16_MAX


def bounds(nodes: Iterable[Node], inputs: Mapping[str, Interval]) -> dict[Node, Interval]:
    """For nodes of a graph as it was read, and for those that their bounds depend on."""
    found: dict[Node, Interval] = {}
    stack = list(nodes)
    while stack:
        node = stack[-1]
        sources = () if isinstance(node.op, Compare | Quantize) else node.inputs
        sources = sources[:1] if isinstance(node.op, Lookup) else sources
        if missing := [each for each in sources if each not in found]:
            stack += missing
        elif stack.pop() not in found:
            with np.errstate(all="ignore"):
                low, high = _bound(node, [found[each] for each in sources], inputs)
            found[node] = (float(low), float(high)) if low <= high else UNBOUNDED
    return found


def _span(*values: object) -> Interval:
    flat = np.concatenate([np.ravel(np.asarray(each, np.float64)) for each in values])
    return flat.min(initial=math.inf), flat.max(initial=-math.inf)


def _bound(node: Node, sources: list[Interval], inputs: Mapping[str, Interval]) -> Interval:
    match op := node.op:
        case Input():
            return inputs.get(op.name, UNBOUNDED)
        case Constant():
            return op.span
        case Compare():
            return 0, 1
        case Quantize():
            return -128 - op.zero, 127 - op.zero
        case Select():
            return _span(*sources[1:])
        case Pad():
            return _span(op.value, *sources)
        case Affine():
            return _span(*(end * op.scale + op.offset for end in sources[0]))
        case Activation(curves.FRACTION):
            return -1, 1
        case Activation() if op.curve.name in ("ramp", "relu", "step"):  # they turn only at 0
            return _span(op.curve.function(np.append(sources[0], np.clip(0, *sources[0]))))
        case Conv():
            x, rows = np.array(_span(0, *sources)), op.weights.reshape(len(op.weights), -1)
            rising, falling = np.maximum(rows, 0).sum(axis=1), np.minimum(rows, 0).sum(axis=1)
            return _span(np.outer(x, rising) + np.outer(x[::-1], falling) + op.bias)
        case MatMul():
            return _span(np.outer(sources[0], sources[1]) * node.inputs[0].shape[2])
        case Round():
            low, high = np.clip(sources[0], -FP16_MAX, FP16_MAX)
            return np.floor(low), np.ceil(high)
        case WeightedSum():
            ends = [np.multiply.outer(x, by) for x, by in zip(sources, op.factors, strict=True)]
            return _span(*(sum(pick(x, 0) for x in ends) + op.offset for pick in (np.min, np.max)))
        case Index():
            return 0 if sources[0][0] < 0 else min(sources[0][0], op.size - 1), op.size - 1
        case DivMod():
            return _divided(op, *sources)
        case Planar():
            return _planar(node, op, sources)
    return _span(*sources) if isinstance(op, Movement | MaxPool | Lookup) else UNBOUNDED


def _divided(op: DivMod, a: Interval, b: Interval) -> Interval:
    if op.is_remainder:
        most = max(-b[0], b[1])
        return 0 if (b if op.floors else a)[0] >= 0 else -most, most
    if b[0] > 0 or b[1] < 0:
        low, high = _span(np.divide.outer(a, b))
        return np.floor(low), np.ceil(high)
    return -max(-a[0], a[1]), max(-a[0], a[1])


def _planar(node: Node, op: Planar, sources: list[Interval]) -> Interval:
    a, b = np.array(sources[0]), np.sort(op.sign * np.array(sources[-1]))
    match op.combine:
        case None:
            return _span(a * (node.inputs[0].size // node.size if op.reduce == "sum" else 1))
        case "add":
            return _span(a + b)
        case "multiply":
            low, high = _span(np.outer(a, b))
            return max(low, 0) if node.inputs[0] is node.inputs[1] else low, high
    return _span(np.maximum(a, b) if op.combine == "maximum" else np.minimum(a, b))
