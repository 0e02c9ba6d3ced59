"""Graph builders for pooling."""

import math
from collections.abc import Sequence

import numpy as np

from openane.compiler.errors import expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import MaxPool, Pair
from openane.compiler.limits import KERNEL_LIMITS, MAX_CHANNELS, MAX_PADDING, MAX_STRIDE, divisor
from openane.compiler.ops.arithmetic import affine, multiply, power, square
from openane.compiler.ops.geometry import check_geometry, positions
from openane.compiler.ops.products import conv
from openane.compiler.ops.reductions import mean, reduce
from openane.compiler.ops.shaping import move_axis, pad, reshape, window

_LARGEST_AVERAGED_BY_CORES = 16
"""The cores round every term of a mean, and the planar engine none."""


def _covers_all(x: Node, kernel: Sequence[int], pads: Sequence[Pair]) -> bool:
    return tuple(kernel) == x.shape[2:] and not np.any(pads)


def max_pool(
    x: Node, kernel: Sequence[int], strides: Sequence[int], pads: Sequence[Pair],
    dilations: Sequence[int] | None = None,
) -> Node:  # fmt: skip
    dilations = dilations or [1] * len(kernel)
    check_geometry(x, kernel, strides, pads, dilations)
    axes = list(zip(kernel, strides, pads, dilations, strict=True))
    sizes = [positions(size, *each) for size, each in zip(x.shape[2:], axes, strict=True)]
    if _covers_all(x, kernel, pads):
        return reduce("maximum", x, range(2, x.ndim))
    # A maximum is separable, so an axis that the cores cannot pool is reduced on its own.
    whole = (1, 1, (0, 0), 1)
    for index, (taps, stride, padding, dilation) in enumerate(axes):
        after = len(axes) - 1 - index
        limit = KERNEL_LIMITS[1 - after] if after < 2 else 0
        fits = taps <= limit and stride <= MAX_STRIDE and 0 <= padding[0] <= MAX_PADDING
        if not fits or dilation > 1:
            padded = pad(x, [padding] + [(0, 0)] * after, value=-math.inf)
            windows = window(padded, index + 2, 0, (sizes[index], stride), (taps, dilation))
            x, axes[index] = reduce("maximum", windows, [index + 3], keep=False), whole
    rows, columns = [whole, *axes][-2:]
    if rows == columns == whole:
        return x
    plane = x.shape[-2] if len(axes) > 1 else 1, x.shape[-1]
    count = x.size // math.prod(plane)
    planes = reshape(x, (-1, count if count <= MAX_CHANNELS else divisor(count), *plane))
    op = MaxPool((rows[0], columns[0]), (rows[1], columns[1]), (rows[2], columns[2]))
    pooled = Node(op, (planes,), (*planes.shape[:2], *[1, *sizes][-2:]))
    return reshape(pooled, (*x.shape[:2], *sizes))


def average_pool(
    x: Node, kernel: Sequence[int], strides: Sequence[int], pads: Sequence[Pair],
    counted: Sequence[Pair] | None = None, dilations: Sequence[int] | None = None,
) -> Node:  # fmt: skip
    """`counted` is the part of the padding that counts toward the divisor; by default, none."""
    if _covers_all(x, kernel, pads):
        return mean(x, range(2, x.ndim))
    dilations = dilations or [1] * len(kernel)
    check_geometry(x, kernel, strides, pads, dilations)
    channels = x.shape[1]
    if math.prod(kernel) <= _LARGEST_AVERAGED_BY_CORES and max(strides) <= MAX_STRIDE:
        ones = np.ones((channels, 1, *kernel))
        sums = conv(
            x, ones, strides=strides, pads=pads, dilations=dilations, groups=channels,
            is_learnt=False,
        )  # fmt: skip
    else:
        sums = _window_sums(x, list(zip(kernel, strides, pads, dilations, strict=True)))
    divisors = np.ones(())
    for axis, (before, after) in enumerate(counted or [(0, 0)] * len(kernel)):
        starts = np.arange(sums.shape[axis + 2]) * strides[axis] - pads[axis][0]
        taps = starts[:, None] + np.arange(kernel[axis]) * dilations[axis]
        inside = (taps >= -before) & (taps < x.shape[axis + 2] + after)
        divisors = np.multiply.outer(divisors, np.maximum(inside.sum(axis=1), 1))
    # The mean of a full window is folded into the weights, so that the sum cannot saturate.
    if np.ptp(divisors) == 0:
        return affine(sums, 1 / divisors)
    return affine(affine(sums, 1 / math.prod(kernel)), math.prod(kernel) / divisors)


def _window_sums(x: Node, axes: Sequence[tuple[int, int, Pair, int]]) -> Node:
    windows = pad(x, [pads for _, _, pads, _ in axes])
    for axis, (taps, stride, pads, dilation) in reversed(list(enumerate(axes, 2))):
        count = positions(x.shape[axis], taps, stride, pads, dilation)
        windows = window(windows, axis, 0, (count, stride), (taps, dilation))
    return reduce("sum", windows, range(3, windows.ndim, 2), keep=False)


def local_response_norm(x: Node, size: int, alpha: float, beta: float, bias: float) -> Node:
    expect(alpha >= 0, f"its alpha of {alpha:g} is negative")
    rows = move_axis(reshape(square(affine(x, math.sqrt(alpha))), (*x.shape[:2], 1, -1)), 1, 2)
    pads = [((size - 1) // 2, size // 2), (0, 0)]
    energy = reshape(average_pool(rows, (size, 1), (1, 1), pads, pads), x.shape)
    return multiply(x, power(affine(energy, 1, bias), -beta))
