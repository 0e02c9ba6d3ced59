"""Graph builders for products with constant weights: convolutions and linear layers."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Conv, Pair
from openane.compiler.limits import MAX_CHANNELS, MAX_GROUPS
from openane.compiler.ops.arithmetic import add, per_channel
from openane.compiler.ops.geometry import check_geometry, positions
from openane.compiler.ops.shaping import (
    axis_of,
    concat,
    cut,
    depth_to_space,
    move_axis,
    pad,
    reshape,
    squeeze,
    unsqueeze,
    window,
)
from openane.isa.errors import InputError
from openane.isa.tables import FP16_MAX

_PRODUCTS_FOR_A_COPY = 128
"""About so many products take as long as copying one element."""


def check_range(values: np.ndarray, what: str) -> np.ndarray:
    if np.isnan(peak := np.abs(values).max(initial=0)):
        raise InputError(f"{what} is not a number")
    if peak > FP16_MAX:
        raise InputError(f"{what} of {peak:g} is beyond fp16's range of {FP16_MAX:,.0f}")
    return values


def conv(
    x: Node,
    weights: ArrayLike,
    bias: np.ndarray | None = None,
    *,
    strides: Sequence[int] | None = None,
    pads: Sequence[Pair] | None = None,
    dilations: Sequence[int] | None = None,
    groups: int = 1,
    is_learnt: bool = True,
) -> Node:
    """Convolve (N, C, ...) with weights of (outputs, C / groups, ...), in 1 to 3 dimensions.

    Weights that we make up, as for a pooling, are not `is_learnt`, and so are never compressed.
    """
    w = check_range(np.asarray(weights, np.float32), "a weight")
    rank = x.ndim - 2
    if (
        w.ndim != x.ndim
        or not 1 <= rank <= 3
        or not w.size
        or groups < 1
        or w.shape[1] * groups != x.shape[1]
        or len(w) % groups
    ):
        raise InputError(
            f"weights of {w.shape} in {groups} groups do not fit an input of {x.shape}"
        )
    expect(
        bias is None or np.size(bias) == len(w), f"it needs a bias for each of {len(w)} channels"
    )
    if max(x.shape[1], len(w)) > MAX_CHANNELS or MAX_GROUPS < groups < len(w):
        part = partial(conv, strides=strides, pads=pads, dilations=dilations, is_learnt=is_learnt)
        return per_channel(_in_halves(part, x, w, groups), None, bias)
    s, d = list(map(int, strides or [1] * rank)), list(map(int, dilations or [1] * rank))
    p = [(int(before), int(after)) for before, after in pads or [(0, 0)] * rank]
    check_geometry(x, w.shape[2:], s, p, d)
    sizes = [positions(*each) for each in zip(x.shape[2:], w.shape[2:], s, p, d, strict=True)]
    shape = (x.shape[0], len(w), *sizes)
    if rank == 1:
        x, w, s, p, d = unsqueeze(x, [2]), w[:, :, None], [1, *s], [(0, 0), *p], [1, *d]
    if rank == 3:
        # Taps in depth join the channels, and positions in depth join the batch.
        x = window(pad(x, [p[0], (0, 0), (0, 0)]), 2, 0, (sizes[0], s[0]), (w.shape[2], d[0]))
        x = reshape(move_axis(x, 2, 1), (shape[0] * sizes[0], -1, *x.shape[-2:]))
        w, s, p, d = w.reshape(len(w), -1, *w.shape[-2:]), s[1:], p[1:], d[1:]
    x = pad(x, [(min(before, 0), min(after, 0)) for before, after in p])
    top, left = ((max(before, 0), max(after, 0)) for before, after in p)
    biases = np.zeros(len(w)) if bias is None else np.asarray(bias, np.float64).reshape(len(w))
    check_range(biases, "a bias")
    op = Conv(w, biases, (s[0], s[1]), (top, left), (d[0], d[1]), groups, is_learnt=is_learnt)
    y = Node(op, (x,), (x.shape[0], len(w), *([1, *sizes][-2:])))
    if rank == 3:
        return move_axis(reshape(y, (shape[0], sizes[0], *y.shape[1:])), 1, 2)
    return reshape(y, shape)


def _in_halves(part: Callable[..., Node], x: Node, w: np.ndarray, groups: int) -> Node:
    """A convolution with more channels or groups than a descriptor can count."""
    if groups == 1 and len(w) > MAX_CHANNELS:
        return concat([part(x, half) for half in np.array_split(w, 2)], 1)
    middle = groups // 2 * w.shape[1] or w.shape[1] // 2
    a, b = cut(x, 1, 0, middle), cut(x, 1, middle, None)
    if groups == 1:
        return add(part(a, w[:, :middle]), part(b, w[:, middle:]))
    first, second = np.split(w, [groups // 2 * (len(w) // groups)])
    return concat([part(a, first, groups=groups // 2), part(b, second, groups=-(-groups // 2))], 1)


def conv_transpose(
    x: Node,
    weights: ArrayLike,
    bias: np.ndarray | None,
    *,
    strides: Sequence[int],
    crops: Sequence[Pair],
    dilations: Sequence[int],
    groups: int = 1,
) -> Node:
    """One convolution makes every phase of the output as a channel, and a shuffle spreads them.

    Weights are (C, outputs / groups, ...). `crops` come off the full output, or extend it.
    """
    w = np.asarray(weights, np.float32)
    if x.ndim == w.ndim == 3:
        row = conv_transpose(
            unsqueeze(x, [2]), w[:, :, None], bias, strides=[1, *strides], crops=[(0, 0), *crops],
            dilations=[1, *dilations], groups=groups,
        )  # fmt: skip
        return squeeze(row, [2])
    if x.ndim != 4 or w.ndim != 4:
        raise Unsupported("transposed convolution is for one or two dimensions")
    check_geometry(x, w.shape[2:], strides, crops, dilations)
    fits = w.size and len(w) == x.shape[1] and groups > 0 and not len(w) % groups
    expect(fits, f"weights of {w.shape} in {groups} groups do not fit an input of {x.shape}")
    sy, sx = strides
    spans = [(taps - 1) * step + 1 for taps, step in zip(w.shape[2:], dilations, strict=True)]
    leads, (ky, kx) = _phase_kernel(spans, strides, crops, len(w) // groups)
    dense = np.zeros((*w.shape[:2], ky * sy, kx * sx), np.float32)
    placed = dense[:, :, leads[0] :, leads[1] :]
    placed[:, :, : spans[0] : dilations[0], : spans[1] : dilations[1]] = w
    phases = dense.reshape(groups, -1, w.shape[1], ky, sy, kx, sx)[:, :, :, ::-1, :, ::-1]
    phases = phases.transpose(0, 2, 4, 6, 1, 3, 5).reshape(-1, len(w) // groups, ky, kx)

    pads, trims = [], []
    for size, span, lead, taps, stride, (before, after) in zip(
        x.shape[2:], spans, leads, (ky, kx), strides, crops, strict=True
    ):
        start, end = lead + before, lead + (size - 1) * stride + span - after
        first, last = start // stride, -(-end // stride)
        pads.append((taps - 1 - first, last - size))
        trims.append((first * stride - start, end - last * stride))
    biases = None if bias is None else np.repeat(bias, sy * sx)
    y = conv(x, phases, biases, pads=pads, groups=groups)
    return pad(depth_to_space(y, (sy, sx), channel_first=True), trims)


def _phase_kernel(
    spans: Sequence[int], strides: Sequence[int], crops: Sequence[Pair], summed: int
) -> tuple[list[int], list[int]]:
    """How many zeros to put before a transposed kernel, and the taps that each phase then has.

    With the right number the output starts at phase 0, so it can be written where it is wanted.
    """

    def taps(leads: Sequence[int]) -> list[int]:
        return [-(-(n + lead) // s) for n, lead, s in zip(spans, leads, strides, strict=True)]

    leads = [-before % stride for (before, _), stride in zip(crops, strides, strict=True)]
    if summed * (math.prod(taps(leads)) - math.prod(taps([0, 0]))) > _PRODUCTS_FOR_A_COPY:
        leads = [0, 0]
    return leads, taps(leads)


def mix(
    x: Node, axis: int, matrix: ArrayLike, bias: np.ndarray | None = None, *, is_learnt: bool = True
) -> Node:
    """Multiply along one axis by a matrix of (outputs, inputs), as a 1x1 convolution."""
    axis = axis_of(x, axis)
    expect(np.ndim(matrix) == 2, f"weights of {np.shape(matrix)} are not a matrix")
    front = move_axis(x, axis, 0)
    width = math.prod(x.shape[axis + 1 :])
    planes = reshape(
        front, (1, x.shape[axis], -1, width) if width > 1 else (1, x.shape[axis], 1, -1)
    )
    y = conv(planes, np.asarray(matrix)[:, :, None, None], bias, is_learnt=is_learnt)
    return move_axis(reshape(y, (-1, *front.shape[1:])), 0, axis)
