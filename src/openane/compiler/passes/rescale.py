"""Moving layers that would saturate or lose precision back into range, by powers of two.

An accumulator gets another gain, which its own readout undoes. A tensor that fp16 cannot hold is
stored times `2 ** exponent`, which its readers undo. If every layer is in range, the samples change
nothing; otherwise every accumulator is tuned to them.

A few huge values, such as a mask's fill or one wild item, never get room at the cost of the rest.
They become infinite, as they would in plain fp16.
"""

import math
from dataclasses import replace

import numpy as np

from openane.compiler.backend.weights import channel_gains, lane_gains
from openane.compiler.errors import in_layer
from openane.compiler.ir import curves
from openane.compiler.ir.constants import FILL_LEVEL
from openane.compiler.ir.graph import Graph, Node
from openane.compiler.ir.operations import (
    Activation,
    Affine,
    Compare,
    Constant,
    Conv,
    Divide,
    Input,
    Lookup,
    MatMul,
    MaxPool,
    Normalize,
    Operation,
    Pad,
    Planar,
    Quantize,
    Reshape,
    Round,
    Select,
    Softmax,
    Transpose,
    WeightedSum,
    Window,
)
from openane.compiler.passes.ranges import BIAS, Range, measure
from openane.compiler.samples import Samples

_TENSOR_RANGE = (2.0**-9, 2.0**15)
"""Below this peak, most of a tensor is subnormal. Above it, there is no room for other inputs."""
_PEAK_BITS = 11
"""A rescaled peak is below 2^11, so that inputs 16 times the samples' size still fit."""
_SPARE_BITS = 15 - _PEAK_BITS
_GAIN_FOR_ALL_OF_FP16 = -2
_GAP_BITS, _QUIET_BITS = 6, -12
"""So many empty binades set outliers apart. The rest must stay above this power of two."""
_ACCUMULATOR_LIMIT = 0.95 * 2.0**15
_WORST_NOISE = 2.0**-9
"""The rounding of products that is accepted, relative to the sums."""
_SCALE_BITS = 12
"""How far an fp16 scale may be moved."""
_Unscaled = Quantize | Round | WeightedSum | Lookup
"""Operations that take and give values at their true size."""
_POWERS = {None: 1, curves.RELU: 1, curves.SQRT: 0.5, curves.RSQRT: -0.5, curves.RECIPROCAL: -1}
"""Curves through which a factor passes, raised to this power."""


def rescale(graph: Graph, samples: Samples) -> tuple[Graph, list[str]]:
    """The new graph, and the layers that were out of range."""
    ranges, exact = measure(graph, samples), _exact_tensors(graph)
    exponents = {x: 0 if x in exact else _exponent(found) for x, found in ranges.items()}
    troubled = [x.layer for x, found in ranges.items() if exponents[x] or _is_cramped(x, found)]
    if not troubled and not any(found.careful for found in ranges.values()):
        return graph, []
    new: dict[Node, Node] = {}
    for node, found in ranges.items():
        sources = [new[source] for source in node.inputs]
        op, exponent = found.careful or node.op, 0
        if troubled:
            with in_layer(node.layer):
                op, sources, exponent = _rescaled(op, sources, exponents[node], found)
        new[node] = replace(node, op=op, inputs=tuple(sources), exponent=exponent)
    outputs = {name: _with_exponent(new[node], 0) for name, node in graph.outputs.items()}
    return Graph(tuple(new[node] for node in graph.inputs), outputs), list(dict.fromkeys(troubled))


def _is_cramped(node: Node, found: Range) -> bool:
    """Whether a product's accumulators could saturate, or round its terms too coarsely."""
    if isinstance(node.op, Conv):
        with in_layer(node.layer):
            gains, terms = lane_gains(node.op), node.op.weights[0].size
    elif isinstance(node.op, MatMul):
        gains, terms = np.zeros((), int), node.inputs[0].shape[2]
    else:
        return False
    noise = math.sqrt(terms / 12 * np.mean(4.0**-gains)) * 2.0**-16
    saturates = (found.reach * 2.0**gains >= _ACCUMULATOR_LIMIT).any()
    return bool(saturates or 0 < found.typical * _WORST_NOISE < noise)


def _exact_tensors(graph: Graph) -> set[Node]:
    """Inputs, constants, quantised values, outputs and what they view can have no exponent."""
    exact = {node for node in graph.nodes() if isinstance(node.op, Input | Constant | _Unscaled)}
    for node in graph.outputs.values():
        while isinstance(node.op, Reshape | Transpose):
            node = node.inputs[0]
        exact.add(node)
    return exact


def _exponent(found: Range) -> int:
    """Even, so that it passes through a root."""
    if found.peak < _TENSOR_RANGE[0]:
        # An infinity is only twice the largest value, and would not stay one on the way back.
        is_scaled = found.peak and not found.binades[-1]
        return (_PEAK_BITS - math.frexp(found.peak)[1]) // 2 * 2 if is_scaled else 0
    if found.peak <= _TENSOR_RANGE[1]:
        return 0
    # The largest values are set aside, cluster by cluster, while they are fills or costly outliers.
    bits = np.repeat(np.arange(1, len(found.binades) - 1), found.binades[1:-1]) - BIAS
    while len(bits) and bits[-1] > 15:
        gaps = np.flatnonzero(np.diff(bits) > _GAP_BITS)
        rest, top = np.split(bits, [gaps[-1] + 1 if len(gaps) else 0])
        is_one_value = top[-1] - top[0] <= 1
        is_fill = is_one_value and 2.0 ** top[0] > FILL_LEVEL
        is_outlier = len(rest) and (is_one_value or 4 * len(rest) >= len(bits))
        roomy, tight = _PEAK_BITS - int(top[-1]), 15 - int(top[-1])
        needed = _QUIET_BITS - int(np.median(rest) if is_outlier else bits[len(bits) // 4])
        if not is_fill and not (is_outlier and needed > tight):
            return min(0, max(roomy, min(tight, needed + 1)) // 2 * 2)
        bits = rest
    return 0


def _with_exponent(node: Node, exponent: int) -> Node:
    if node.exponent == exponent:
        return node
    if isinstance(node.op, Constant):
        values = np.ldexp(node.op.values.astype(np.float64), exponent)
        return Node(Constant(values), (), node.shape, node.layer, exponent=exponent)
    op = Planar(scale=2.0 ** (exponent - node.exponent))
    return Node(op, (node,), node.shape, node.layer, exponent=exponent)


def _rescaled(
    op: Operation, sources: list[Node], wanted: int, found: Range
) -> tuple[Operation, list[Node], int]:
    """The operation, its sources and its result's exponent, which is `wanted` where possible."""
    if isinstance(op, Input | Constant):
        return op, sources, 0
    given = sources[0].exponent
    match op:
        case Conv():
            inner, result = _through(op.curve, wanted)
            op = op.scaled(2.0 ** (inner - given)) if inner != given else op
            op = replace(op, bias=np.ldexp(op.bias, inner), curve=_scaled(op.curve, inner))
            usual = channel_gains(op)
            gains = np.minimum(
                np.maximum(usual, _room(found.reach.max(), inner)), _room(found.reach, inner)
            )
            gains = np.maximum(gains, _least_gain(found, op.weights[0].size, inner, usual))
            return replace(op, gains=gains), sources, result
        case MatMul():
            # The gain multiplies the left operand, which has to stay within fp16 as well.
            left_room, given = _room(found.left_peak, given), given + sources[1].exponent
            least = _least_gain(found, sources[0].shape[2], given, np.array(-given))
            gain = int(min(_room(found.reach, given), left_room))
            gain = max(gain, int(min(least, left_room + _SPARE_BITS)))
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
            if op.curve.rescaled and op.scale == 1:
                curve = op.curve.rescaled(2.0**given) if given else op.curve
                return replace(op, curve=curve), sources, given
            if op.curve in (curves.LOG2, curves.LOG) and given:
                shifted = Node(op, tuple(sources), sources[0].shape, sources[0].layer)
                return Planar(offset=-given * float(op.curve.function(np.array(2.0)))), [shifted], 0
            if abs(math.log2(abs(op.scale)) - given) <= _SCALE_BITS:
                return replace(op, scale=op.scale * 2.0**-given), sources, 0
        case Softmax():
            return replace(op, scale=op.scale * 2.0**-given), sources, 0
        case Normalize() if given <= 0 or op.epsilon * 4.0**given < 1:
            return replace(op, epsilon=op.epsilon * 4.0**given), sources, 0
        case Compare():
            common = min(x.exponent for x in sources if not isinstance(x.op, Constant))
            return op, [_with_exponent(source, common) for source in sources], 0
        case Select():
            exponents = (0, wanted, wanted)
            return op, list(map(_with_exponent, sources, exponents)), wanted
        case Divide():
            return Divide(op.scale * 2.0 ** (wanted - given + sources[1].exponent)), sources, wanted
        case Pad() if op.value:
            padded = replace(op, value=op.value * 2.0**wanted)
            return padded, [_with_exponent(sources[0], wanted)], wanted
        case Reshape() | Transpose() | Window() | Pad() | MaxPool(curve=None | curves.RELU):
            return op, sources, given
    common = 0 if isinstance(op, Activation | MaxPool | Normalize | _Unscaled) else wanted
    return op, [_with_exponent(source, common) for source in sources], common


def _through(curve: curves.Curve | None, wanted: int) -> tuple[int, int]:
    """The exponents before and after a curve, for the one that is wanted after it."""
    if curve and curve.rescaled:
        return wanted, wanted
    return (int(wanted / _POWERS[curve]), wanted) if curve in _POWERS else (0, 0)


def _scaled(curve: curves.Curve | None, exponent: int) -> curves.Curve | None:
    return curve.rescaled(2.0**exponent) if curve and curve.rescaled and exponent else curve


def _least_gain(found: Range, terms: int, exponent: int, usual: np.ndarray) -> np.ndarray:
    """What the quiet sums need, if no more than usual. Headroom for the loud ones gives way to it.

    If that is not enough, so do sums that fp16 could not hold either.
    """
    noise = math.sqrt(terms / 12) * 2.0**-16
    tolerable = math.ceil(math.log2(noise / _WORST_NOISE / min(found.quiet, 1e30))) - exponent
    fitting = _room(found.reach * 2.0**15 / _ACCUMULATOR_LIMIT, exponent) + _SPARE_BITS
    limit = np.maximum(fitting, min(tolerable - 1, _GAIN_FOR_ALL_OF_FP16 - exponent))
    return np.asarray(np.minimum(np.minimum(usual, tolerable + 2), limit))


def _rescaled_planar(
    op: Planar, sources: list[Node], wanted: int
) -> tuple[Planar, list[Node], int]:
    if op.combine in (None, "multiply"):
        given = sum(source.exponent for source in sources)
    else:
        # The first source is scaled to match the second, in 24 bits.
        given = sources[1].exponent
        if abs(math.log2(abs(op.pre_scale)) + given - sources[0].exponent) > _SCALE_BITS:
            given = sorted([wanted, *(source.exponent for source in sources)])[1]
            sources = [_with_exponent(source, given) for source in sources]
        op = replace(op, pre_scale=op.pre_scale * 2.0 ** (given - sources[0].exponent))
        given *= 2 if op.combine in ("sum_squared", "offset_gain") else 1
    inner, result = _through(op.post, wanted)
    scaled = replace(op, scale=op.scale * 2.0 ** (inner - given), offset=op.offset * 2.0**inner)
    return scaled, sources, result


def _room(peak: float | np.ndarray, exponent: int) -> np.ndarray:
    """The gain that brings a peak, once times `2 ** exponent`, up or down to the chosen size."""
    return np.asarray(_PEAK_BITS - exponent - np.frexp(peak)[1])
