"""ONNX's operations that read or write at indices."""

import math
from typing import Any

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.onnx_call import Call, Operation
from openane.compiler.ir.graph import Node
from openane.compiler.ops import indexing, scattering, signals
from openane.compiler.ops.arithmetic import affine, div_mod
from openane.compiler.ops.indexing import entry
from openane.compiler.ops.shaping import (
    as_node,
    axis_of,
    broadcast,
    check_lengths,
    check_rank,
    cut,
    move_axis,
    reshape,
    take,
)

_ENDS = ((1, "starts"), (2, "ends"))


def _slice(c: Call) -> Node:
    lists = (as_node(c.get(name) if c[at] is None else c[at]) for at, name in _ENDS)
    starts, ends = ([entry(each, index) for index in range(each.size)] for each in lists)
    axes, steps = c.setting(3, "axes", range(len(starts))), c.setting(4, "steps", [1] * len(starts))
    check_lengths(len(starts), ends=ends, axes=axes, steps=steps)
    x = c.x
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        first = max(start, -x.shape[axis_of(x, axis)]) if isinstance(start, int) else start
        x = indexing.sliced(x, axis, first, end, step)
    return x


def _range(c: Call) -> Node:
    if c.whole[0] is None:
        raise Unsupported("its size depends on the data")
    return indexing.counted_from(entry(c[0], 0), entry(c[1], 0), int(c.number(2, "delta", 1)))


def _mode(c: Call) -> str:
    return str(c.get("reduction", "none")).replace("none", "update")


def _scatter_elements(c: Call) -> Node:
    return scattering.scatter_elements(c.x, c.get("axis", 0), c[1], as_node(c[2]), _mode(c))


def _tensor_scatter(c: Call) -> Node:
    new, axis = as_node(c[1]), axis_of(c.x, c.get("axis", -2))
    expect(axis > 0 and new.ndim == c.x.ndim, f"an update of {new.shape} does not fit its cache")
    starts = reshape(as_node(0 if c[2] is None else c[2]), (-1, *[1] * (new.ndim - 1)))
    at = affine(starts, 1, np.arange(new.shape[axis]).reshape(-1, *[1] * (new.ndim - 1 - axis)))
    if c.choice("mode", "linear", "circular") == "circular":
        at = div_mod(at, c.x.shape[axis], is_remainder=True)
    return scattering.scatter_elements(c.x, axis, broadcast(at, new.shape), new)


def _one_hot(c: Call) -> Node:
    off, on = (take(as_node(c[2]), 0, index) for index in (0, 1))
    expect(math.isfinite(size := c.number(1, "depth", 0)), "its depth is not finite")
    return indexing.one_hot(c.x, int(size), c.get("axis", -1), on, off)


def _trilu(c: Call) -> Node:
    diagonal = c.number(1, "k", 0)
    ends = (diagonal, math.inf) if c.get("upper", 1) else (-math.inf, diagonal)
    return indexing.band(c.x, *ends)


def _rotary(c: Call) -> Node:
    check_rank(c.x, 3, 4)
    heads = c.get("num_heads", 0)
    expect(c.x.ndim == 4 or heads > 0, f"an input of {c.x.shape} needs 'num_heads'")
    x = move_axis(c.x, 1, 2) if c.x.ndim == 4 else reshape(c.x, (*c.x.shape[:2], heads, -1))
    half = (c.get("rotary_embedding_dim") or x.shape[3]) // 2

    def angles(cache: Any) -> Node:
        rows = cut(as_node(cache), -1, 0, half)
        return rows if c[3] is None else indexing.gather(rows, 0, c[3])

    y = signals.rotary(x, angles(c[1]), angles(c[2]), interleaved=bool(c.get("interleaved")))
    return move_axis(y, 2, 1) if c.x.ndim == 4 else reshape(y, c.x.shape)


INDEXING_OPERATIONS: dict[str, Operation] = {
    "Gather": lambda c: indexing.gather(c.x, c.get("axis", 0), c[1]),
    "GatherElements": lambda c: indexing.gather_elements(c.x, c.get("axis", 0), c[1]),
    "GatherND": lambda c: indexing.gather_nd(c.x, c[1], c.get("batch_dims", 0)),
    "OneHot": _one_hot,
    "Range": _range,
    "RotaryEmbedding": _rotary,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": lambda c: scattering.scatter_nd(c.x, c[1], as_node(c[2]), _mode(c)),
    "Slice": _slice,
    "TensorScatter": _tensor_scatter,
    "Trilu": _trilu,
}
