"""TFLite's operators, in terms of the graph's builders. Its images have their channels last."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.tflite_file import Tensor
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Pair, Relation, Transpose
from openane.compiler.ops import (
    arithmetic,
    geometry,
    indexing,
    matrices,
    pooling,
    products,
    ranking,
    reductions,
    resampling,
    shaping,
    signals,
)
from openane.compiler.ops.arithmetic import affine
from openane.compiler.ops.recurrent import Lstm, unroll
from openane.compiler.ops.shaping import (
    as_node,
    axis_of,
    check_lengths,
    check_rank,
    known,
    move_axis,
    reshape,
    transpose,
    with_rank,
)

_FIRST, _LAST = (0, 3, 1, 2), (0, 2, 3, 1)
"""The orders of axes that put the channels first, and last again."""
_SAME = 0
_ACTIVATIONS: dict[int, Callable[[Node], Node]] = {
    0: lambda x: x,
    1: arithmetic.relu,
    2: lambda x: arithmetic.clip(x, -1, 1),
    3: lambda x: arithmetic.clip(x, 0, 6),
    4: arithmetic.tanh,
}


@dataclass(frozen=True)
class Call:
    """One operator. A source is a `Node`, a constant array, or None where it is left out."""

    sources: list[Any]
    whole: list[np.dtype | None]
    """Each source's type, if it holds truth values, or integers that are not quantised."""
    options: dict[str, Any]
    results: Sequence[Tensor]

    @property
    def x(self) -> Node:
        return self.node(0)

    def __getitem__(self, index: int) -> Any:
        return self.sources[index] if index < len(self.sources) else None

    def node(self, index: int) -> Node:
        return as_node(self[index])

    def get(self, name: str, default: Any = 0) -> Any:
        return self.options.get(name, default)

    def each(self, index: int) -> list[int]:
        values = known(self[index], f"its input {index}")
        expect(values.dtype.kind in "iu", f"its input {index} must hold integers")
        return list(values.ravel().tolist())

    def number(self, index: int) -> int:
        expect(len(values := self.each(index)) == 1, f"its input {index} must be one number")
        return values[0]


Operation = Callable[[Call], Any]


def _planes(x: Node) -> Node:
    """As NCHW, which it may have been just before."""
    check_rank(x, 4, 4)
    return x.inputs[0] if x.op == Transpose(_LAST) else transpose(x, _FIRST)


def on_planes(function: Callable[..., Any], *operands: Any) -> Any:
    """An element-wise step, on NCHW if an operand is so underneath: it can join that producer."""
    if not any(isinstance(x, Node) and x.op == Transpose(_LAST) for x in operands):
        return function(*operands)
    return transpose(function(*(_planes(with_rank(as_node(x), 4)) for x in operands)), _LAST)


def _activation(c: Call) -> Callable[[Node], Node]:
    if (code := c.get("FusedActivationFunction")) not in _ACTIVATIONS:
        raise Unsupported(f"its activation number {code} is not supported")
    return _ACTIVATIONS[code]


def activated(c: Call, x: Node) -> Node:
    """An LSTM has its activation inside it."""
    return x if "CellClip" in c.options else as_node(on_planes(_activation(c), x))


def _unary(function: Callable[..., Node], *settings: Any) -> Operation:
    return lambda c: on_planes(lambda x: function(x, *settings), c.x)


def _binary(function: Callable[[Any, Any], Node]) -> Operation:
    return lambda c: on_planes(function, c.x, c.node(1))


def _kernel_options(c: Call, x: Node, kernel: Sequence[int]) -> dict[str, Any]:
    strides = [c.get("StrideH"), c.get("StrideW")]
    dilations = [c.get("DilationHFactor", 1), c.get("DilationWFactor", 1)]
    pads = geometry.same_pads(x, kernel, strides, dilations)
    pads = pads if c.get("Padding") == _SAME else [(0, 0)] * 2
    return {"strides": strides, "pads": pads, "dilations": dilations}


def _kernel(c: Call) -> np.ndarray:
    expect((weights := known(c[1], "its weights")).ndim == 4, "its weights must have four axes")
    expect(weights.size, "its weights are empty")
    return weights


def _bias(c: Call, index: int) -> np.ndarray | None:
    return None if c[index] is None else known(c[index], "its bias")


def _conv(order: tuple[int, ...], c: Call) -> Node:
    x, weights = _planes(c.x), _kernel(c).transpose(order)
    options, groups = _kernel_options(c, x, weights.shape[2:]), x.shape[1] // weights.shape[1]
    return transpose(products.conv(x, weights, _bias(c, 2), groups=groups, **options), _LAST)


def _conv_transpose(c: Call) -> Node:
    x, weights = _planes(c.node(2)), _kernel(c).transpose(3, 0, 1, 2)
    strides, crops = _kernel_options(c, x, weights.shape[2:])["strides"], list[Pair]()
    check_lengths(4, shape=c.each(0))
    for size, taps, stride, wanted in zip(
        x.shape[2:], weights.shape[2:], strides, c.each(0)[1:3], strict=True
    ):
        spare = (size - 1) * stride + taps - wanted
        before = max(spare, 0) // 2 if c.get("Padding") == _SAME else 0
        crops.append((before, spare - before))
    y = products.conv_transpose(
        x, weights, _bias(c, 3), strides=strides, crops=crops, dilations=[1, 1]
    )
    return transpose(y, _LAST)


def _pool(function: Callable[..., Node], c: Call) -> Node:
    x, kernel = _planes(c.x), [c.get("FilterHeight"), c.get("FilterWidth")]
    return transpose(function(x, kernel, **_kernel_options(c, x, kernel)), _LAST)


def _fully_connected(c: Call) -> Node:
    if c.get("WeightsFormat"):
        raise Unsupported("shuffled weights are not supported")
    check_rank(weights := c.node(1), 2, 2)
    rows = c.x if c.get("KeepNumDims") else reshape(c.x, (-1, weights.shape[1]))
    y = matrices.matmul(rows, matrices.swap_last(weights))
    return y if c[2] is None else arithmetic.add(y, c[2])


def _matmul(c: Call) -> Node:
    pairs = ((c.x, "AdjX"), (c.node(1), "AdjY"))
    return matrices.matmul(*(matrices.swap_last(x) if c.get(flag) else x for x, flag in pairs))


def _lstm(c: Call) -> list[Node]:
    """Its state is in two variables, which follow its output here."""
    if c[1] is None or any(c[at] is not None for at in (16, 17, 20, 21, 22, 23)):
        raise Unsupported("coupled gates, projections and layer norm are not supported")

    def gates(first: int, order: Sequence[int] = (0, 1, 3, 2)) -> np.ndarray:
        parts = [known(c[first + at], "its weights") for at in order]
        expect(parts[0].ndim and len({x.shape for x in parts}) == 1, "its gates differ in size")
        return np.concatenate(parts)

    cell = Lstm(
        gates(1),
        gates(5),
        gates(12),
        [arithmetic.sigmoid, _activation(c), _activation(c)],
        peepholes=None if c[9] is None else gates(9, (0, 1, 2)),
        cell_limit=c.get("CellClip") or math.inf,
    )
    time = 0 if c.get("TimeMajor") else 1
    outputs, state = unroll(cell, move_axis(c.x, time, 0), [c[18], c[19]])
    return [shaping.stack(outputs, time), *state]


def _reduction(name: str, c: Call) -> Node:
    if c.whole[0] is not None and name == "mean":
        raise Unsupported("the mean of integers is not supported")
    axes, x = [axis_of(c.x, axis) for axis in c.each(1)], c.x
    if x.op == Transpose(_LAST):
        y = reductions.named_reduction(name, _planes(x), [_LAST[axis] for axis in axes], True)
        y = transpose(y, _LAST)
        return y if c.get("KeepDims") else shaping.squeeze(y, axes)
    return reductions.named_reduction(name, x, axes, c.get("KeepDims"))


def _pad(c: Call, mode: str = "constant") -> Node:
    check_lengths(2 * c.x.ndim, padding=(widths := c.each(1)))
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    value = 0.0 if c[2] is None else shaping.scalar(known(c[2], "its value"), "its value")
    if c.x.ndim != 4:
        return shaping.pad(c.x, pairs, mode, value)
    return transpose(shaping.pad(_planes(c.x), [pairs[at] for at in _FIRST], mode, value), _LAST)


def _mirror_pad(c: Call) -> Node:
    return _pad(c, "symmetric" if c.get("Mode") else "reflect")


def _concat(c: Call) -> Node:
    if c.x.ndim != 4:
        return shaping.concat(c.sources, c.get("Axis"))
    planes = [_planes(as_node(each)) for each in c.sources]
    return transpose(shaping.concat(planes, _LAST[axis_of(c.x, c.get("Axis"))]), _LAST)


def _slice(c: Call) -> Node:
    x = c.x
    check_lengths(x.ndim, size=c.each(2))
    for axis, size in enumerate(c.each(2)):
        start = indexing.entry(c[1], axis)
        x = indexing.sliced(x, axis, start, None if size < 0 else indexing.after(start, size))
    return x


def _strided_slice(c: Call) -> Node:
    if c.get("EllipsisMask") or c.get("NewAxisMask") or c.get("Offset"):
        raise Unsupported("ellipses, new axes and offsets are not supported")
    x, dropped = c.x, []
    for axis, step in enumerate(c.each(3)):
        start, stop = (
            None if c.get(mask) >> axis & 1 else indexing.entry(c[at], axis)
            for at, mask in ((1, "BeginMask"), (2, "EndMask"))
        )
        if c.get("ShrinkAxisMask") >> axis & 1:
            stop, step = indexing.after(start, 1), 1
            dropped.append(axis)
        x = indexing.sliced(x, axis, start, stop, step)
    return shaping.squeeze(x, dropped)


def _split_v(c: Call) -> list[Node]:
    axis, sizes = axis_of(c.x, c.number(2)), c.each(1)
    rest = c.x.shape[axis] - sum(size for size in sizes if size >= 0)
    return shaping.split(c.x, axis, [rest if size < 0 else size for size in sizes])


def _split(c: Call) -> list[Node]:
    x, axis = c.node(1), c.number(0)
    return shaping.split(x, axis, shaping.equal_parts(x, axis, len(c.results)))


def _resize(c: Call, *, linear: bool) -> Node:
    x, places = _planes(c.x), {}
    check_lengths(2, size=c.each(1))
    for axis, size in enumerate(c.each(1), 2):
        corners, centres = c.get("AlignCorners"), c.get("HalfPixelCenters")
        mode = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
        at = resampling.source_positions(x.shape[axis], size, mode)
        places[axis] = at if linear else np.floor(at + 0.5 * bool(corners or centres) + 1e-9)
    return transpose(resampling.resize(x, places, linear=linear), _LAST)


def _cast(c: Call) -> Node:
    wanted = c.results[0].dtype
    return arithmetic.as_integers(c.x, c.whole[0], wanted) if wanted and wanted.kind != "f" else c.x


def _divide(c: Call) -> Node:
    is_whole = c.whole[:1] != [None]
    return _binary(partial(arithmetic.div_mod, floors=False) if is_whole else arithmetic.divide)(c)


def _power(c: Call) -> Node:
    if c.whole[:1] != [None]:
        arithmetic.check_integer_power(c[1])
    return _binary(arithmetic.power)(c)


def _blocks(function: Callable[..., Node], c: Call, block: Any) -> Node:
    return transpose(function(_planes(c.x), block, channel_first=False), _LAST)


_RELATIONS: dict[str, Relation] = {
    "EQUAL": "==", "NOT_EQUAL": "!=", "GREATER": ">", "GREATER_EQUAL": ">=", "LESS": "<",
    "LESS_EQUAL": "<=",
}  # fmt: skip

OPERATIONS: dict[str, Operation] = {
    **{name: _binary(partial(arithmetic.compare, sign)) for name, sign in _RELATIONS.items()},
    "ABS": _unary(arithmetic.absolute),
    "ADD": _binary(arithmetic.add),
    "ADD_N": lambda c: reduce(arithmetic.add, c.sources[1:], c.x),
    "ARG_MAX": lambda c: ranking.arg_extreme("maximum", c.x, c.number(1), False),
    "ARG_MIN": lambda c: ranking.arg_extreme("minimum", c.x, c.number(1), False),
    "AVERAGE_POOL_2D": partial(_pool, pooling.average_pool),
    "BATCH_MATMUL": _matmul,
    "BROADCAST_TO": lambda c: shaping.broadcast(c.x, c.each(1)),
    "CAST": _cast,
    "CEIL": lambda c: arithmetic.rounded_by("ceil", c.x),
    "CONCATENATION": _concat,
    "CONV_2D": partial(_conv, _FIRST),
    "COS": _unary(arithmetic.cosine),
    "CUMSUM": lambda c: signals.running_sum(
        c.x, c.number(1), exclusive=c.get("Exclusive"), reverse=c.get("Reverse")
    ),
    "DEPTH_TO_SPACE": lambda c: _blocks(shaping.depth_to_space, c, (c.get("BlockSize"),) * 2),
    "DEPTHWISE_CONV_2D": partial(_conv, (3, 0, 1, 2)),
    "DEQUANTIZE": lambda c: c.x,
    "DIV": _divide,
    "ELU": _unary(arithmetic.elu),
    "EMBEDDING_LOOKUP": lambda c: indexing.gather(c.node(1), 0, c.x),
    "EXP": _unary(arithmetic.exp),
    "EXPAND_DIMS": lambda c: shaping.unsqueeze(c.x, c.each(1)),
    "FILL": lambda c: shaping.broadcast(c.node(1), c.each(0)),
    "FLOOR": lambda c: arithmetic.rounded_by("floor", c.x),
    "FLOOR_DIV": _binary(arithmetic.div_mod),
    "FLOOR_MOD": _binary(partial(arithmetic.div_mod, is_remainder=True)),
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": lambda c: indexing.gather(c.x, c.get("Axis"), c[1], c.get("BatchDims")),
    "GATHER_ND": lambda c: indexing.gather_nd(c.x, c[1]),
    "GELU": lambda c: on_planes(partial(arithmetic.gelu, approximate=c.get("Approximate")), c.x),
    "HARD_SWISH": _unary(arithmetic.hard_swish),
    "L2_NORMALIZATION": lambda c: reductions.l2_normalize(c.x, [-1], 1e-12),
    "LEAKY_RELU": lambda c: _unary(arithmetic.leaky_relu, c.get("Alpha"))(c),
    "LOG": _unary(arithmetic.log),
    "LOG_SOFTMAX": lambda c: reductions.softmax(c.x, [-1], is_log=True),
    "LOGICAL_AND": _binary(arithmetic.multiply),
    "LOGICAL_NOT": _unary(affine, -1, 1),
    "LOGICAL_OR": _binary(arithmetic.maximum),
    "LOGISTIC": _unary(arithmetic.sigmoid),
    "MAX_POOL_2D": partial(_pool, pooling.max_pool),
    "MAXIMUM": _binary(arithmetic.maximum),
    "MEAN": partial(_reduction, "mean"),
    "MINIMUM": _binary(arithmetic.minimum),
    "MIRROR_PAD": _mirror_pad,
    "MUL": _binary(arithmetic.multiply),
    "NEG": _unary(affine, -1),
    "PACK": lambda c: shaping.stack(c.sources, c.get("Axis")),
    "PAD": _pad,
    "PADV2": _pad,
    "POW": _power,
    "PRELU": _binary(arithmetic.leaky_relu),
    "QUANTIZE": lambda c: c.x,
    "REDUCE_MAX": partial(_reduction, "max"),
    "REDUCE_MIN": partial(_reduction, "min"),
    "RELU": _unary(arithmetic.relu),
    "RELU6": _unary(arithmetic.clip, 0, 6),
    "RELU_N1_TO_1": _unary(arithmetic.clip, -1, 1),
    "RESHAPE": lambda c: reshape(c.x, c.get("NewShape", ()) if c[1] is None else c.each(1)),
    "RESIZE_BILINEAR": partial(_resize, linear=True),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, linear=False),
    "ROUND": lambda c: arithmetic.rounded_by("nearest", c.x),
    "RSQRT": _unary(arithmetic.rsqrt),
    "SELECT_V2": lambda c: arithmetic.where(c[0], c[1], c[2]),
    "SHAPE": lambda c: np.array(c.x.shape),
    "SIN": _unary(arithmetic.sine),
    "SLICE": _slice,
    "SOFTMAX": lambda c: reductions.softmax(affine(c.x, c.get("Beta", 1.0)), [-1]),
    "SPACE_TO_DEPTH": lambda c: _blocks(shaping.space_to_depth, c, c.get("BlockSize")),
    "SPLIT": _split,
    "SPLIT_V": _split_v,
    "SQRT": _unary(arithmetic.sqrt),
    "SQUARE": _unary(arithmetic.square),
    "SQUARED_DIFFERENCE": _binary(lambda a, b: arithmetic.square(arithmetic.subtract(a, b))),
    "SQUEEZE": lambda c: shaping.squeeze(c.x, c.get("SqueezeDims") or None),
    "STRIDED_SLICE": _strided_slice,
    "SUB": _binary(arithmetic.subtract),
    "SUM": partial(_reduction, "sum"),
    "TANH": _unary(arithmetic.tanh),
    "TILE": lambda c: shaping.tile(c.x, c.each(1)),
    "TOPK_V2": lambda c: ranking.top_k(c.x, c.number(1), -1),
    "TRANSPOSE": lambda c: transpose(c.x, c.each(1)),
    "TRANSPOSE_CONV": _conv_transpose,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "UNPACK": lambda c: [shaping.take(c.x, c.get("Axis"), at) for at in range(len(c.results))],
}
