"""Where a kernel that slides over a tensor fits, and how much padding it needs."""

from collections.abc import Sequence

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Pair
from openane.compiler.ops.shaping import check_lengths, check_rank
from openane.isa.errors import InputError


def check_geometry(
    x: Node,
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Sequence[Pair],
    dilations: Sequence[int],
) -> None:
    """For a kernel that slides over the axes of x after the first two."""
    check_rank(x, 3)
    check_lengths(x.ndim - 2, kernel=kernel, strides=strides, pads=pads, dilations=dilations)
    expect(
        min(*kernel, *strides, *dilations) > 0,
        "kernel sizes, strides and dilations must be positive",
    )


def positions(size: int, kernel: int, stride: int, pads: Pair, dilation: int = 1) -> int:
    """How many times a kernel fits along a padded axis."""
    if (room := size + sum(pads) - (kernel - 1) * dilation - 1) < 0:
        raise InputError(f"a kernel of {kernel} does not fit an axis of {size}")
    return room // stride + 1


def same_pads(
    x: Node,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    *,
    lower: bool = False,
) -> list[Pair]:
    """Padding for ceil(size / stride) outputs. An odd element goes last, or first if `lower`."""
    check_geometry(x, kernel, strides, [(0, 0)] * (x.ndim - 2), dilations)
    totals = (
        max(0, (-(-size // stride) - 1) * stride + (taps - 1) * dilation + 1 - size)
        for size, taps, stride, dilation in zip(
            x.shape[2:], kernel, strides, dilations, strict=True
        )
    )
    return [halves(total, lower=lower) for total in totals]


def halves(total: int, *, lower: bool) -> Pair:
    return (total - total // 2, total // 2) if lower else (total // 2, total - total // 2)


def ceil_pads(
    x: Node, kernel: Sequence[int], strides: Sequence[int], pads: Sequence[Pair],
    dilations: Sequence[int],
) -> list[Pair]:  # fmt: skip
    """Padding that adds a last, partial window wherever that would start before the padding."""
    check_geometry(x, kernel, strides, pads, dilations)
    grown = []
    for size, taps, stride, (before, after), dilation in zip(
        x.shape[2:], kernel, strides, pads, dilations, strict=True
    ):
        span = (taps - 1) * dilation + 1
        last = -(-(size + before + after - span) // stride) * stride
        needed = last + span - size - before if last < size + before else after
        grown.append((before, max(after, needed)))
    return grown


def core_ml_ceil_pads(
    x: Node, kernel: Sequence[int], strides: Sequence[int], pads: Sequence[Pair]
) -> list[Pair]:
    """Without padding, Core ML keeps even a last window that lies wholly past the input."""
    grown = ceil_pads(x, kernel, strides, pads, [1] * len(kernel))
    for size, taps, stride in zip(x.shape[2:], kernel, strides, strict=True):
        if not np.any(pads) and -(-(size - taps) // stride) * stride >= size:
            raise Unsupported("its last window is empty, and Core ML defines no value for that")
    return grown
