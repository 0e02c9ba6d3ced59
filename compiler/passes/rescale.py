"""Moving layers that would saturate or lose precision back into range, by powers of two.

An accumulator gets another gain, which its own readout undoes. A tensor that fp16 cannot hold is
stored times `2 ** exponent`, which its readers undo. Layers that are in range stay as they are, so
that samples change a program only where they have to.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from openane.compiler import curves
from openane.compiler.graph import (
    Activation,
    Affine,
    Constant,
    Conv,
    Graph,
    Input,
    MatMul,
    MaxPool,
    Node,
    Pad,
    Planar,
    Reshape,
    Transpose,
    Window,
    in_layer,
)
from openane.compiler.passes.ranges import Range, measure
from openane.compiler.samples import Samples
from openane.compiler.weights import channel_gains

_TENSOR_RANGE = (2.0**-9, 2.0**15)
"""Below this peak, most of a tensor is subnormal. Above it, there is no room for other inputs."""
_TENSOR_BITS = 10
_ACCUMULATOR_LIMIT, _ACCUMULATOR_BITS = 2.0**15, 13
_WORST_NOISE = 2.0**-9
"""The rounding of products that is accepted, relative to the sums."""
_SCALE_BITS = 12
"""How far an fp16 scale may be moved."""
_POWERS = {None: 1, curves.RELU: 1, curves.SQRT: 0.5, curves.RSQRT: -0.5, curves.RECIPROCAL: -1}
"""Curves through which a factor passes, raised to this power."""


def rescale(graph: Graph, samples: Samples) -> tuple[Graph, list[str]]:
    """The new graph, and the layers that were changed."""
    if not samples:
        return graph, []
    ranges = measure(graph, samples)
    exact = _exact_tensors(graph)
    new: dict[Node, Node] = {}
    changed = []
    for node in graph.nodes():
        found = ranges[node]
        wanted = 0 if node in exact else _exponent(found.peak)
        sources = [new[source] for source in node.inputs]
        with in_layer(node.layer):
            op, sources, exponent = _rescaled(node.op, sources, wanted, found)
        new[node] = replace(node, op=op, inputs=tuple(sources), exponent=exponent)
        if exponent or (isinstance(op, Conv) and op.gains is not None) or getattr(op, "gain", 0):
            changed.append(node.layer)
    outputs = {name: _with_exponent(new[node], 0) for name, node in graph.outputs.items()}
    return Graph(tuple(new[node] for node in graph.inputs), outputs), list(dict.fromkeys(changed))


def _exact_tensors(graph: Graph) -> set[Node]:
    """The outputs and what they are views of, where an exponent would only have to be undone."""
    exact = set()
    for node in graph.outputs.values():
        while isinstance(node.op, Reshape | Transpose):
            node = node.inputs[0]
        exact.add(node)
    return exact


def _exponent(peak: float) -> int:
    if not peak or _TENSOR_RANGE[0] <= peak <= _TENSOR_RANGE[1]:
        return 0
    return (_TENSOR_BITS - math.frexp(peak)[1]) // 2 * 2  # even, so that it passes through a root


def _with_exponent(node: Node, exponent: int) -> Node:
    if node.exponent == exponent:
        return node
    op = Planar(scale=2.0 ** (exponent - node.exponent))
    return Node(op, (node,), node.shape, node.layer, exponent=exponent)


def _rescaled(
    op: Any, sources: list[Node], wanted: int, found: Range
) -> tuple[Any, list[Node], int]:
    """The operation, its sources and its result's exponent, which is `wanted` where possible."""
    if isinstance(op, Input | Constant):
        return op, sources, 0
    given = sources[0].exponent
    match op:
        case Conv():
            inner, result = _through(op.curve, wanted)
            weights = np.ldexp(op.weights, inner - given) if inner != given else op.weights
            op = replace(op, weights=weights, bias=np.ldexp(op.bias, inner))
            gains = _gains(channel_gains(op), found, inner, op.weights[0].size)
            return replace(op, gains=gains), sources, result
        case MatMul():
            given += sources[1].exponent
            gains = _gains(np.zeros((), int), found, given, sources[0].shape[2])
            # The gain multiplies the left operand, which has to stay within fp16.
            room = _ACCUMULATOR_BITS - math.frexp(found.left_peak)[1] - sources[0].exponent
            gain = 0 if gains is None else min(int(gains), room)
            lowest = gain - math.frexp(op.scale)[1] - _SCALE_BITS
            shift = min(max(wanted - given, lowest), lowest + 2 * _SCALE_BITS + 2)
            return MatMul(op.scale * 2.0**shift, gain), sources, given + shift
        case Affine():
            scale, offset = np.ldexp(op.scale, wanted - given), np.ldexp(op.offset, wanted)
            return replace(op, scale=scale, offset=offset), sources, wanted
        case Planar():
            return _rescaled_planar(op, sources, wanted)
        case Activation():
            if op.curve in _POWERS and not given * _POWERS[op.curve] % 1:
                return op, sources, int(given * _POWERS[op.curve])
            if abs(math.log2(abs(op.scale)) - given) <= _SCALE_BITS:
                return replace(op, scale=op.scale * 2.0**-given), sources, 0
        case Pad():
            return replace(op, value=op.value * 2.0**given), sources, given
        case Reshape() | Transpose() | Window() | MaxPool(curve=None | curves.RELU):
            return op, sources, given
    common = 0 if isinstance(op, Activation | MaxPool) else wanted
    return op, [_with_exponent(source, common) for source in sources], common


def _through(curve: curves.Curve | None, wanted: int) -> tuple[int, int]:
    """The exponents before and after a curve, for the one that is wanted after it."""
    return (int(wanted / _POWERS[curve]), wanted) if curve in _POWERS else (0, 0)


def _rescaled_planar(
    op: Planar, sources: list[Node], wanted: int
) -> tuple[Planar, list[Node], int]:
    if op.combine in (None, "multiply"):
        given = sum(source.exponent for source in sources)
    else:
        # The first source is scaled to match the second, in 24 bits.
        given = sources[1].exponent
        if abs(math.log2(abs(op.pre_scale)) + given - sources[0].exponent) > _SCALE_BITS:
            given = min(source.exponent for source in sources)
            sources = [_with_exponent(source, given) for source in sources]
        op = replace(op, pre_scale=op.pre_scale * 2.0 ** (given - sources[0].exponent))
        given *= 2 if op.combine in ("sum_squared", "offset_gain") else 1
    inner, result = _through(op.post, wanted)
    scaled = replace(op, scale=op.scale * 2.0 ** (inner - given), offset=op.offset * 2.0**inner)
    return scaled, sources, result


def _gains(usual: np.ndarray, found: Range, exponent: int, terms: int) -> np.ndarray | None:
    """New gains for sums that are `2 ** exponent` times those measured, or None if all is well."""
    reach, typical = np.ldexp(found.reach, exponent), math.ldexp(found.typical, exponent)
    saturates = (np.ldexp(reach, usual) >= _ACCUMULATOR_LIMIT * 0.95).any()
    noise = math.sqrt(terms / 12 * np.mean(4.0**-usual)) * 2.0**-16
    if not saturates and not 0 < typical * _WORST_NOISE < noise:
        return None
    return np.full_like(usual, _ACCUMULATOR_BITS - math.frexp(reach.max())[1])
