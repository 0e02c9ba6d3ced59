"""What a graph computes in float32. It calibrates and checks; it never stands in for the engine."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import assert_never

import numpy as np

from openane.compiler.errors import CompilerBug
from openane.compiler.ir.graph import Graph, Node
from openane.compiler.ir.operations import (
    Activation,
    Affine,
    Combine,
    Compare,
    Concat,
    Constant,
    Conv,
    Convert,
    Divide,
    DivMod,
    Index,
    Input,
    Lookup,
    MatMul,
    MaxPool,
    Movement,
    Normalize,
    Pad,
    Pair,
    Planar,
    Quantize,
    Reshape,
    Round,
    Select,
    Shape,
    Sine,
    Softmax,
    Transpose,
    WeightedSum,
    Window,
)
from openane.isa.task import RADIX

_UNFOLDED_ELEMENTS = 1 << 24
_COMBINE: dict[Combine, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sum_squared": lambda a, b: np.square(a + b),
}
_ROUND = {"trunc": np.trunc, "floor": np.floor, "ceil": np.ceil, "nearest": np.rint}
_REDUCE = {"sum": np.add, "maximum": np.maximum, "minimum": np.minimum}


def evaluate(
    graph: Graph, inputs: Mapping[str, np.ndarray]
) -> Iterator[tuple[Node, list[np.ndarray], np.ndarray]]:
    """Each node in turn, with the values of its sources and its own."""
    nodes = graph.nodes()
    readers = Counter(source for node in nodes for source in node.inputs)
    values: dict[Node, np.ndarray] = {}
    for node in nodes:
        sources = [values[source] for source in node.inputs]
        with np.errstate(all="ignore"):
            value = _value(node, sources, inputs)
            values[node] = np.asarray(value, np.float32).reshape(node.shape)
        yield node, sources, values[node]
        readers.subtract(node.inputs)
        for source in node.inputs:
            if not readers[source]:
                values.pop(source, None)


def _value(node: Node, sources: list[np.ndarray], inputs: Mapping[str, np.ndarray]) -> np.ndarray:
    op = node.op
    if isinstance(op, Input):
        return inputs[op.name]
    if isinstance(op, Constant):
        return op.values
    x = sources[0]
    match op:
        case Reshape() | Transpose() | Window() | Concat() | Pad():
            return moved(op, sources)
        case Conv():
            (items, channels, rows, columns), (oy, ox) = node.shape, op.upsampling
            y = convolve(op, x, (items, len(op.weights), rows // oy, columns // ox))
            y += op.bias[:, None, None].astype(np.float32)
            y = y.reshape(items, channels, oy, ox, *y.shape[2:]).transpose(0, 1, 4, 2, 5, 3)
            return op.curve.function(y) if op.curve else y
        case MaxPool():
            y = np.full(node.shape, -np.inf, np.float32)
            for seen in _taps(op, x, node.shape, op.kernel, (1, 1), -np.inf):
                np.maximum(y, seen, out=y)
            return op.curve.function(y) if op.curve else y
        case MatMul():
            return op.scale * (x @ sources[1])
        case Affine():
            y = x * op.scale + op.offset
            return np.maximum(y, 0) if op.relu else y
        case Quantize():
            return np.clip(np.rint(x), -128 - op.zero, 127 - op.zero)
        case Activation():
            return op.curve.function(op.scale * x)
        case Planar():
            return _planar(op, sources)
        case Compare():
            a, b = sources
            cases = {"<": a < b, "=": a == b, ">": a > b}
            if op.relation == "!=":
                return np.asarray(a != b)
            return np.any([cases[x] for x in op.relation], axis=0)
        case Select():
            return np.where(x != 0, sources[1], sources[2])
        case Divide():
            return op.scale * (x / sources[1])
        case Softmax():
            shifted = op.scale * (x - x.max(op.axes, keepdims=True))
            powers = np.exp(shifted)
            total = powers.sum(op.axes, np.float64, keepdims=True).astype(np.float32)
            return shifted - np.log(total) if op.is_log else powers / total
        case Normalize():
            x = x - x.mean(op.axes, np.float64, keepdims=True) if op.centres else x
            variance = np.square(x, dtype=np.float64).mean(op.axes, keepdims=True)
            return x / np.sqrt(variance + op.epsilon)
        case Round():
            return _ROUND[op.mode](x)
        case WeightedSum():
            return sum(map(np.multiply, op.factors, sources), op.offset)
        case DivMod():
            a, b = (each.astype(np.float64) for each in sources)
            rest = np.mod(a, b) if op.floors else np.fmod(a, b)
            return rest if op.is_remainder else np.rint((a - rest) / b)
        case Sine():
            return np.sin(x.astype(np.float64) + 2 * np.pi * op.phase)
        case Index():
            return np.where(x < 0, x + op.size, x)
        case Lookup():
            places = sources[1] @ [RADIX, 1] if sources[1].ndim == 3 else sources[1]
            exists = ((places >= 0) & (places < x.shape[1]))[..., None]
            rows = x[np.arange(len(x))[:, None], np.where(exists[..., 0], places, 0).astype(int)]
            return np.where(exists, rows, np.inf)
        case Convert():
            raise CompilerBug("a graph whose tensors are packed as int8 cannot be evaluated")
    assert_never(op)


def moved(op: Movement, sources: Sequence[np.ndarray]) -> np.ndarray:
    """The result's elements in their order and type, but not always in its shape."""
    match op:
        case Transpose():
            return sources[0].transpose(op.order)
        case Window():
            offsets = np.ix_(*(np.arange(count) * step for count, step in op.steps))
            return sources[0].take(sum(offsets, op.start), op.axis)
        case Concat():
            return np.concatenate(sources, op.axis)
        case Pad():
            return np.pad(sources[0], op.widths, constant_values=op.value)
    return sources[0]


def _planar(op: Planar, sources: list[np.ndarray]) -> np.ndarray:
    pairs = zip(sources, op.relu, strict=False)
    a, *others = (np.maximum(x, 0) if relu else x for x, relu in pairs)
    y = a * op.pre_scale
    if op.combine == "offset_gain":
        y = (y + op.sign * others[0][0]) * others[0][1]
    elif op.combine:
        y = _COMBINE[op.combine](y, op.sign * others[0])
    if op.reduce:
        y = _REDUCE[op.reduce].reduce(y.astype(np.float64), op.axes, keepdims=True)
    y = y * op.scale + op.offset
    return op.post.function(y) if op.post else y


def convolve(op: Conv, x: np.ndarray, shape: Shape) -> np.ndarray:
    """A convolution's sums of products, without its bias, with a channel for each kernel."""
    (items, outputs, *plane), groups, weights = shape, op.groups, op.weights
    taps = list(_taps(op, x, shape, weights.shape[2:], op.dilations, 0))
    kernels = weights.reshape(groups, outputs // groups, weights.shape[1], len(taps))
    total = np.zeros((items, groups, outputs // groups, plane[0] * plane[1]), np.float32)
    # Few large products are much faster than one for each tap.
    at_once = max(1, _UNFOLDED_ELEMENTS // taps[0].size)
    for first in range(0, len(taps), at_once):
        seen = np.stack(taps[first : first + at_once], axis=2)
        part = kernels[..., first : first + at_once].reshape(*kernels.shape[:2], -1)
        total += part @ seen.reshape(items, groups, part.shape[2], -1)
    return total.reshape(shape)


def _taps(
    op: Conv | MaxPool, x: np.ndarray, shape: Shape, kernel: Shape, dilations: Pair, fill: float
) -> Iterator[np.ndarray]:
    """For each tap of a kernel, the input that it sees at every output position."""
    widths = [(0, 0), (0, 0), *op.pads]
    if isinstance(op, Conv) and op.replicates:
        padded = np.pad(x, widths, "edge")
    else:
        padded = np.pad(x, widths, constant_values=fill)
    (sy, sx), (rows, columns) = op.strides, shape[2:]
    for ky, kx in product(*map(range, kernel)):
        seen = padded[:, :, ky * dilations[0] :: sy, kx * dilations[1] :: sx]
        yield seen[:, :, :rows, :columns]


def computed(node: Node) -> np.ndarray:
    """The value of a node that depends on no input."""
    *_, (_, _, value) = evaluate(Graph((), {"": node}), {})
    return value
