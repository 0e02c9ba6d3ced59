"""The operations of Core ML's ML Programs (MIL), in terms of the graph's builders."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Pair, Relation
from openane.compiler.limits import MAX_ELEMENTS
from openane.compiler.ops import (
    arithmetic,
    geometry,
    matrices,
    pooling,
    products,
    quantization,
    ranking,
    reductions,
    resampling,
    shaping,
)
from openane.compiler.ops.arithmetic import affine
from openane.compiler.ops.shaping import as_node, axis_of, known, reshape


@dataclass(frozen=True)
class Call:
    """One operation's inputs by name: nodes, constant arrays or lists of those."""

    inputs: dict[str, Any]
    whole: dict[str, np.dtype | None]
    """Each one's type, if it holds integers or truth values."""

    @property
    def x(self) -> Node:
        return as_node(self["x"])

    def __getitem__(self, name: str) -> Any:
        return self.inputs.get(name)

    def get(self, name: str, default: Any = None) -> Any:
        """A constant input that is one number or word. MIL's loader lets it have any shape."""
        if (values := self.array(name)) is None:
            return default
        expect(values.size == 1, f"its '{name}' must be one value, not of shape {values.shape}")
        return values.item()

    def each(self, name: str, default: Any = None) -> Any:
        """A constant input that is a list."""
        if (values := self.array(name)) is None:
            return default
        expect(values.ndim <= 1, f"its '{name}' must be a list, not of shape {values.shape}")
        return values.ravel().tolist()

    def array(self, name: str, default: Any = None) -> Any:
        return default if self[name] is None else known(self[name], f"its '{name}'")


def _unary(function: Callable[..., Node], *names: str) -> Callable[[Call], Node]:
    return lambda c: function(c.x, *map(c.get, names))


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Call], Any]:
    return lambda c: function(c["x"], c["y"])


def _pairs(values: list[int]) -> list[Pair]:
    expect(len(values) % 2 == 0, f"the padding {values} needs two widths for each axis")
    return list(zip(values[::2], values[1::2], strict=True))


def _pads(c: Call, kernel: Any, dilations: Any) -> list[Pair]:
    if (kind := c.get("pad_type")).startswith("same"):
        lower = kind == "same_lower"
        return geometry.same_pads(c.x, kernel, c.each("strides"), dilations, lower=lower)
    return _pairs(c.each("pad")) if kind == "custom" else [(0, 0)] * len(kernel)


def _conv(c: Call) -> Node:
    weights, dilations = c.array("weight"), c.each("dilations")
    return products.conv(
        c.x, weights, c.array("bias"), strides=c.each("strides"), dilations=dilations,
        pads=_pads(c, weights.shape[2:], dilations), groups=c.get("groups"),
    )  # fmt: skip


def _conv_transpose(c: Call) -> Node:
    weights, strides, dilations = c.array("weight"), c.each("strides"), c.each("dilations")
    sizes, kind = np.array(c.x.shape[2:]), c.get("pad_type")
    geometry.check_geometry(
        c.x, weights.shape[2:], strides, _pads(c, weights.shape[2:], dilations), dilations
    )
    full = (sizes - 1) * strides + (np.array(weights.shape[2:]) - 1) * dilations + 1
    crops = np.array(_pairs(c.each("pad")) if kind == "custom" else [(0, 0)] * len(sizes))
    wanted = full - crops.sum(axis=1) if kind != "same" else sizes * strides
    wanted = np.array(c.each("output_shape", wanted)[-len(sizes) :])
    before = np.maximum(full - wanted, 0) // 2 if kind == "same" else crops[:, 0]
    return products.conv_transpose(
        c.x, weights, c.array("bias"), strides=strides, dilations=dilations, groups=c.get("groups"),
        crops=list(zip(before.tolist(), (full - wanted - before).tolist(), strict=True)),
    )  # fmt: skip


def _pool(c: Call, *, average: bool) -> Node:
    kernel, strides = c.each("kernel_sizes"), c.each("strides")
    stated = pads = _pads(c, kernel, [1] * len(kernel))
    if c.get("ceil_mode"):
        pads = geometry.core_ml_ceil_pads(c.x, kernel, strides, stated)
    if not average:
        return pooling.max_pool(c.x, kernel, strides, pads)
    counted = None if c.get("exclude_padding_from_average") else stated
    return pooling.average_pool(c.x, kernel, strides, pads, counted)


def _matmul(c: Call) -> Node:
    a, b = (
        matrices.swap_last(x) if c.get(f"transpose_{name}") and x.ndim > 1 else x
        for name, x in (("x", c.x), ("y", as_node(c["y"])))
    )
    return matrices.matmul(a, b)


def _attention(c: Call) -> Node:
    mask = c["attn_mask"]
    if c.whole.get("attn_mask") == np.dtype(bool):
        mask = matrices.additive_mask(mask)
    q, k, v = (as_node(c[name]) for name in ("query", "key", "value"))
    return matrices.attention(q, k, v, mask)


def _batch_norm(c: Call) -> Node:
    statistics = c.array("gamma", 1), c.array("beta", 0), c.array("mean"), c.array("variance")
    return arithmetic.batch_norm(c.x, *statistics, c.get("epsilon"))


def _instance_norm(c: Call) -> Node:
    y = reductions.standardize(c.x, range(2, c.x.ndim), c.get("epsilon"))
    return arithmetic.per_channel(y, c["gamma"], c["beta"])


def _layer_norm(c: Call) -> Node:
    axes = [axis_of(c.x, axis) for axis in c.each("axes", range(c.x.ndim))]
    shape = [size if axis in axes else 1 for axis, size in enumerate(c.x.shape)]
    gamma, beta = (
        known(reshape(as_node(c.array(name)), shape), name) if c[name] is not None else default
        for name, default in (("gamma", 1), ("beta", 0))
    )
    return affine(reductions.normalize(c.x, axes, c.get("epsilon")), gamma, beta)


def _reduction(name: str, c: Call) -> Node:
    return reductions.named_reduction(name, c.x, c.each("axes"), c.get("keep_dims"))


def _arg_extreme(kind: Any, c: Call) -> Node:
    return ranking.arg_extreme(kind, c.x, c.get("axis"), c.get("keep_dims"))


def _reshape(c: Call) -> Node:
    sizes = c.each("shape")
    return reshape(
        c.x, [size or c.x.shape[axis_of(c.x, i - len(sizes))] for i, size in enumerate(sizes)]
    )


def _squeeze(c: Call) -> Node:
    """An axis that is not of size 1 stays."""
    axes = c.each("axes", range(c.x.ndim))
    return shaping.squeeze(c.x, [axis for axis in axes if c.x.shape[axis_of(c.x, axis)] == 1])


def _range(c: Call) -> np.ndarray:
    start, end, step = map(c.get, ("start", "end", "step"))
    expect(step and (end - start) / step <= MAX_ELEMENTS, "it is too long for the engine's memory")
    return np.arange(start, end, step)


def _concat(c: Call) -> Node:
    join = shaping.interleave if c.get("interleave") else shaping.concat
    return join(c["values"], c.get("axis"))


def _split(c: Call) -> list[Node]:
    axis = c.get("axis")
    sizes = c.each("split_sizes") or shaping.equal_parts(c.x, axis, c.get("num_splits", 0))
    return shaping.split(c.x, axis, sizes)


def _pad(c: Call) -> Node:
    mode = c.get("mode").replace("replicate", "edge")
    return shaping.pad(c.x, _pairs(c.each("pad")), mode, c.get("constant_val", 0.0))


def _cast(c: Call) -> Node:
    if (name := c.get("dtype")).startswith("fp"):
        return c.x
    return arithmetic.as_integers(c.x, c.whole["x"], np.dtype(name))


def _quantize(c: Call) -> Node:
    zero = c.array("zero_point", np.zeros((), c.get("output_dtype")))
    return quantization.quantize(as_node(c["input"]), c["scale"], zero)


def _dequantize(c: Call) -> Any:
    zero = c.array("zero_point", np.zeros((), c.whole["input"]))
    return quantization.dequantize(c["input"], c["scale"], zero, c.get("axis", 0))


def _reverse(c: Call) -> Node:
    x = c.x
    for axis in c.each("axes", range(x.ndim)):
        x = shaping.cut(x, axis, None, None, -1)
    return x


def _scaled_sizes(c: Call) -> list[int]:
    factors = c.get("scale_factor_height"), c.get("scale_factor_width")
    return resampling.scaled_sizes(c.x, factors)


def _target_sizes(c: Call) -> list[int]:
    return [c.get("target_size_height"), c.get("target_size_width")]


def _upsample_bilinear(c: Call) -> Node:
    centred = "half_pixel" if c.get("half_pixel_centers", True) else "asymmetric"
    mode = "align_corners" if c.get("align_corners") else centred
    return resampling.resize_bilinear(c.x, _scaled_sizes(c), mode)


_SAMPLING_MODES = {
    "STRICT_ALIGN_CORNERS": "align_corners",
    "ALIGN_CORNERS": "align_corners_or_centre",
    "DEFAULT": "asymmetric",
    "OFFSET_CORNERS": "offset_corners",
    "UNALIGN_CORNERS": "half_pixel",
}


def _resize_bilinear(c: Call) -> Node:
    if (mode := c.get("sampling_mode")) not in _SAMPLING_MODES:
        raise Unsupported(f"sampling mode {mode} is not supported")
    return resampling.resize_bilinear(c.x, _target_sizes(c), _SAMPLING_MODES[mode])


def _depth_to_space(name: str, channel_first: bool, c: Call) -> Node:
    return shaping.depth_to_space(c.x, (c.get(name), c.get(name)), channel_first=channel_first)


def _space_to_depth(name: str, channel_first: bool, c: Call) -> Node:
    return shaping.space_to_depth(c.x, c.get(name), channel_first=channel_first)


def _gelu(c: Call) -> Node:
    if (mode := c.get("mode")) == "SIGMOID_APPROXIMATION":
        return arithmetic.silu(c.x, 1.702)
    return arithmetic.gelu(c.x, approximate=mode == "TANH_APPROXIMATION")


def _plus_epsilon(c: Call) -> Node:
    return affine(c.x, 1, c.get("epsilon"))


_RELATIONS: dict[str, Relation] = {
    "equal": "==", "not_equal": "!=", "greater": ">", "greater_equal": ">=", "less": "<",
    "less_equal": "<=", "logical_xor": "!=",
}  # fmt: skip
_REDUCTIONS = ("sum", "mean", "max", "min", "l1_norm", "l2_norm", "sum_square", "log_sum",
               "log_sum_exp")  # fmt: skip

OPERATIONS: dict[str, Callable[[Call], Any]] = {
    **{name: _binary(partial(arithmetic.compare, sign)) for name, sign in _RELATIONS.items()},
    **{
        f"reduce_{name}": partial(_reduction, name.removesuffix("_norm").replace("_", ""))
        for name in _REDUCTIONS
    },
    "abs": _unary(arithmetic.absolute),
    "add": _binary(arithmetic.add),
    "avg_pool": partial(_pool, average=True),
    "batch_norm": _batch_norm,
    "cast": _cast,
    "ceil": lambda c: arithmetic.rounded_by("ceil", c.x),
    "clamped_relu": lambda c: arithmetic.minimum(
        arithmetic.leaky_relu(c.x, c.get("alpha")), c.get("beta")
    ),
    "clip": _unary(arithmetic.clip, "alpha", "beta"),
    "concat": _concat,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "cos": _unary(arithmetic.cosine),
    "crop": lambda c: shaping.pad(
        c.x, _pairs([-n for n in c.each("crop_height") + c.each("crop_width")])
    ),
    "depth_to_space": partial(_depth_to_space, "block_size", False),
    "dequantize": _dequantize,
    "einsum": lambda c: matrices.einsum(c.get("equation"), *c["values"]),
    "elu": _unary(arithmetic.elu, "alpha"),
    "erf": _unary(arithmetic.erf),
    "exp": _unary(arithmetic.exp),
    "exp2": lambda c: arithmetic.power(2.0, c.x),
    "expand_dims": lambda c: shaping.unsqueeze(c.x, c.each("axes")),
    "flatten2d": lambda c: shaping.flatten(c.x, c.get("axis")),
    "floor": lambda c: arithmetic.rounded_by("floor", c.x),
    "floor_div": _binary(arithmetic.div_mod),
    "gelu": _gelu,
    "identity": lambda c: c.x,
    "instance_norm": _instance_norm,
    "inverse": lambda c: arithmetic.divide(1.0, _plus_epsilon(c)),
    "l2_norm": lambda c: reductions.l2_normalize(c.x, [-3, -2, -1], c.get("epsilon")),
    "layer_norm": _layer_norm,
    "leaky_relu": _unary(arithmetic.leaky_relu, "alpha"),
    "linear": lambda c: products.mix(c.x, -1, c.array("weight"), c.array("bias")),
    "linear_activation": _unary(affine, "alpha", "beta"),
    "local_response_norm": _unary(pooling.local_response_norm, "size", "alpha", "beta", "k"),
    "log": lambda c: arithmetic.log(_plus_epsilon(c)),
    "logical_and": _binary(arithmetic.multiply),
    "logical_not": lambda c: affine(c.x, -1, 1),
    "logical_or": _binary(arithmetic.maximum),
    "matmul": _matmul,
    "max_pool": partial(_pool, average=False),
    "maximum": _binary(arithmetic.maximum),
    "minimum": _binary(arithmetic.minimum),
    "mod": _binary(partial(arithmetic.div_mod, is_remainder=True)),
    "mul": _binary(arithmetic.multiply),
    "pad": _pad,
    "pixel_shuffle": partial(_depth_to_space, "upscale_factor", True),
    "pixel_unshuffle": partial(_space_to_depth, "downscale_factor", True),
    "pow": _binary(arithmetic.power),
    "prelu": lambda c: arithmetic.channel_leaky_relu(c.x, c.array("alpha")),
    "quantize": _quantize,
    "real_div": _binary(arithmetic.divide),
    "reduce_argmax": partial(_arg_extreme, "maximum"),
    "reduce_argmin": partial(_arg_extreme, "minimum"),
    "relu": _unary(arithmetic.relu),
    "relu6": lambda c: arithmetic.clip(c.x, 0, 6),
    "reshape": _reshape,
    "resize_bilinear": _resize_bilinear,
    "resize_nearest_neighbor": lambda c: resampling.upsample_nearest(
        c.x, _target_sizes(c), centred=True
    ),
    "reverse": _reverse,
    "round": lambda c: arithmetic.rounded_by("nearest", c.x),
    "rsqrt": lambda c: arithmetic.rsqrt(_plus_epsilon(c)),
    "scaled_dot_product_attention": _attention,
    "scaled_tanh": _unary(arithmetic.scaled_tanh, "alpha", "beta"),
    "select": lambda c: arithmetic.where(c["cond"], c["a"], c["b"]),
    "shape": lambda c: np.array(c.x.shape, np.int64),
    "sigmoid": _unary(arithmetic.sigmoid),
    "sigmoid_hard": _unary(arithmetic.hard_sigmoid, "alpha", "beta"),
    "sign": lambda c: arithmetic.by_sign(c.x, -1, 0, 1),
    "silu": _unary(arithmetic.silu),
    "sin": _unary(arithmetic.sine),
    "softmax": lambda c: reductions.softmax(c.x, [c.get("axis")]),
    "softplus": _unary(arithmetic.softplus),
    "softsign": _unary(arithmetic.softsign),
    "space_to_depth": partial(_space_to_depth, "block_size", False),
    "split": _split,
    "sqrt": _unary(arithmetic.sqrt),
    "square": _unary(arithmetic.square),
    "squeeze": _squeeze,
    "stack": lambda c: shaping.stack(c["values"], c.get("axis")),
    "sub": _binary(arithmetic.subtract),
    "tanh": _unary(arithmetic.tanh),
    "threshold": lambda c: arithmetic.maximum(c.x, c.get("alpha")),
    "thresholded_relu": lambda c: arithmetic.thresholded_relu(c.x, c.get("alpha"), ">="),
    "tile": lambda c: shaping.tile(c.x, c.each("reps")),
    "transpose": lambda c: shaping.transpose(c.x, c.each("perm")),
    "upsample_bilinear": _upsample_bilinear,
    "upsample_nearest_neighbor": lambda c: resampling.upsample_nearest(c.x, _scaled_sizes(c)),
}

CONSTANT_OPERATIONS: dict[str, Callable[[Call], Any]] = {
    "cast": lambda c: np.trunc(c["x"]) if "int" in c.get("dtype") else OPERATIONS["cast"](c),
    "ceil": lambda c: np.ceil(c["x"]),
    "fill": lambda c: shaping.broadcast(as_node(c["value"]), c.each("shape")),
    "floor": lambda c: np.floor(c["x"]),
    "floor_div": _binary(np.floor_divide),
    "mod": _binary(np.mod),
    "range_1d": _range,
    "real_div": _binary(np.divide),
}
"""For inputs that are all constant, such as arithmetic on shapes."""
