"""ONNX's convolutions, matrix products, attention and pooling."""

from functools import partial, reduce
from typing import Any

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.onnx_call import Call, Operation, pad_pairs
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Pair
from openane.compiler.ops import (
    arithmetic,
    geometry,
    matrices,
    pooling,
    products,
    reductions,
    shaping,
)
from openane.compiler.ops.arithmetic import affine
from openane.compiler.ops.shaping import as_node, axis_of, check_lengths, known, reshape
from openane.isa.tables import FP16_MAX

_ATTENTION_ATTRIBUTES = {
    "is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale", "softcap",
    "softmax_precision",
}  # fmt: skip


def _auto_pad(c: Call) -> str:
    return c.choice("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER") or "NOTSET"


def _placement(c: Call, kernel: Any) -> tuple[list[int], list[Pair], list[int]]:
    """Strides, padding and dilations."""
    rank, mode = c.x.ndim - 2, _auto_pad(c)
    strides, dilations = c.get("strides") or [1] * rank, c.get("dilations") or [1] * rank
    if mode.startswith("SAME"):
        lower = mode == "SAME_LOWER"
        pads = geometry.same_pads(c.x, kernel, strides, dilations, lower=lower)
    else:
        pads = pad_pairs((mode != "VALID" and c.get("pads")) or [0] * 2 * rank)
    geometry.check_geometry(c.x, kernel, strides, pads, dilations)
    return strides, pads, dilations


def _kernel(c: Call) -> np.ndarray:
    weights = known(c[1], "its weights")
    stored = list(weights.shape[2:])
    stated = list(c.get("kernel_shape") or stored)
    expect(stated == stored, f"its kernel_shape is {stated}, but its weights' is {stored}")
    return weights


def _conv(c: Call) -> Node:
    weights = _kernel(c)
    strides, pads, dilations = _placement(c, weights.shape[2:])
    bias, later = (None, c[2]) if isinstance(c[2], Node) else (c[2], None)
    y = products.conv(
        c.x, weights, bias, strides=strides, pads=pads, dilations=dilations,
        groups=c.get("group", 1),
    )  # fmt: skip
    return arithmetic.per_channel(y, None, later)


def _conv_transpose(c: Call) -> Node:
    weights, sizes = _kernel(c), np.array(c.x.shape[2:])
    strides, crops, dilations = _placement(c, weights.shape[2:])
    extra = c.get("output_padding") or [0] * len(sizes)
    mode, wanted = _auto_pad(c), c.get("output_shape")
    check_lengths(len(sizes), output_padding=extra, output_shape=(wanted or extra)[-len(sizes) :])
    if wanted or mode.startswith("SAME"):
        full = (sizes - 1) * strides + extra + (np.array(weights.shape[2:]) - 1) * dilations + 1
        totals = full - (wanted[-len(sizes) :] if wanted else sizes * strides)
        halves = partial(geometry.halves, lower=mode != "SAME_UPPER")
        crops = [halves(total) if total > 0 else (0, total) for total in totals.tolist()]
    crops = [(before, after - more) for (before, after), more in zip(crops, extra, strict=True)]
    bias = None if c[2] is None else known(c[2], "its bias")
    return products.conv_transpose(
        c.x, weights, bias, strides=strides, crops=crops, dilations=dilations,
        groups=c.get("group", 1),
    )  # fmt: skip


def _gemm(c: Call) -> Node:
    def turned(x: Any, flag: str) -> Any:
        return matrices.swap_last(as_node(x)) if c.get(flag) else x

    y = affine(matrices.matmul(turned(c[0], "transA"), turned(c[1], "transB")), c.get("alpha", 1.0))
    if c[2] is None:
        return y
    beta = c.get("beta", 1.0)
    return arithmetic.add(y, affine(c[2], beta) if isinstance(c[2], Node) else beta * c[2])


def _attention(c: Call) -> list[Node]:
    if c[6] is not None or c.attributes.keys() - _ATTENTION_ATTRIBUTES:
        raise Unsupported("only masks, a cache, a scale and a soft cap are supported")

    def heads(x: Node, attribute: str) -> Node:
        if x.ndim == 4:
            return x
        expect(x.ndim == 3 and c.get(attribute), f"an input of {x.shape} needs '{attribute}'")
        return shaping.move_axis(reshape(x, (*x.shape[:2], c.attributes[attribute], -1)), 2, 1)

    q = heads(c.x, "q_num_heads")
    k, v = (heads(as_node(c[index]), "kv_num_heads") for index in (1, 2))
    past = 0 if c[4] is None else c[4].shape[axis_of(as_node(c[4]), 2)]
    expect(k.size and v.size, "it has no keys or no values")
    if past:
        k, v = shaping.concat([c[4], k], 2), shaping.concat([c[5], v], 2)
    masks = [] if c[3] is None else [_additive_mask(c, k.shape[2])]
    if c.get("is_causal"):
        masks.append(np.where(np.tri(q.shape[2], k.shape[2], past), 0, -np.inf))
    keys, values = (shaping.repeat(x, 1, q.shape[1] // x.shape[1]) for x in (k, v))
    mask = _merged(masks) if masks else None
    y = matrices.attention(q, keys, values, mask, c.get("scale"), c.get("softcap", 0.0))
    if c[3] is not None:
        y = arithmetic.where(_sees_any(mask), y, 0.0)
    return [y if c.x.ndim == 4 else reshape(shaping.move_axis(y, 1, 2), (*c.x.shape[:2], -1)), k, v]


def _additive_mask(c: Call, length: int) -> Any:
    if c[3].shape[-1:] != (length,):
        raise Unsupported("its mask is shorter than its keys")
    is_boolean = c.whole[3] is not None and c.whole[3].kind == "b"
    return matrices.additive_mask(c[3]) if is_boolean else c[3]


def _merged(masks: list[Any]) -> Any:
    shaping.common_shape(*(mask.shape for mask in masks))
    return reduce(arithmetic.add if isinstance(masks[0], Node) else np.add, masks)


def _sees_any(mask: Any) -> Any:
    """A query from which the mask hides every key gives 0."""
    if isinstance(mask, Node):
        return arithmetic.compare(">", reductions.reduce("maximum", mask, [-1]), -FP16_MAX)
    return np.isfinite(mask).any(axis=-1, keepdims=True)


def _pooling(c: Call) -> tuple[list[int], list[int], list[Pair], list[Pair], list[int]]:
    """The kernel, the strides, the stated padding, that with ceil mode, and the dilations."""
    kernel = c.attributes["kernel_shape"]
    strides, pads, dilations = _placement(c, kernel)
    grows = c.get("ceil_mode") and _auto_pad(c) == "NOTSET"
    grown = geometry.ceil_pads(c.x, kernel, strides, pads, dilations) if grows else pads
    return kernel, strides, pads, grown, dilations


def _max_pool(c: Call) -> Node:
    kernel, strides, _, pads, dilations = _pooling(c)
    return pooling.max_pool(c.x, kernel, strides, pads, dilations)


def _average_pool(c: Call) -> Node:
    kernel, strides, stated, pads, dilations = _pooling(c)
    counted = stated if c.get("count_include_pad") else None
    return pooling.average_pool(c.x, kernel, strides, pads, counted, dilations)


LAYER_OPERATIONS: dict[str, Operation] = {
    "Attention": _attention,
    "AveragePool": _average_pool,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Einsum": lambda c: matrices.einsum(c.attributes["equation"], *c.sources),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda c: reductions.mean(c.x, range(2, c.x.ndim)),
    "GlobalMaxPool": lambda c: reductions.reduce("maximum", c.x, range(2, c.x.ndim)),
    "MatMul": lambda c: matrices.matmul(c[0], c[1]),
    "MaxPool": _max_pool,
}
