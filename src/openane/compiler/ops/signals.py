"""Graph builders for operations along time: running sums, Fourier transforms, rotary positions."""

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Constant
from openane.compiler.ops.arithmetic import add, multiply, subtract
from openane.compiler.ops.geometry import positions
from openane.compiler.ops.products import mix
from openane.compiler.ops.reductions import reduce
from openane.compiler.ops.shaping import (
    Operand,
    as_node,
    axis_of,
    check_rank,
    concat,
    cut,
    interleave,
    move_axis,
    pad,
    reshape,
    unsqueeze,
    window,
)

_LONGEST_SUM, _LONGEST_TRANSFORM = 256, 4096


def running_sum(x: Node, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Node:
    """A product with a triangle of ones. A long axis goes in blocks, and then their totals do."""
    size = x.shape[axis := axis_of(x, axis)]
    expect(x.size, "its input is empty")
    if size <= _LONGEST_SUM:
        triangle = np.tri(size, k=-exclusive)
        return mix(x, axis, triangle.T if reverse else triangle, is_learnt=False)
    rows = pad(move_axis(x, axis, -1), [(0, -size % _LONGEST_SUM)])
    blocks = reshape(rows, (*rows.shape[:-1], -1, _LONGEST_SUM))
    before = running_sum(reduce("sum", blocks, [-1]), -2, exclusive=True, reverse=reverse)
    sums = add(running_sum(blocks, -1, exclusive=exclusive, reverse=reverse), before)
    return move_axis(cut(reshape(sums, rows.shape), -1, 0, size), -1, axis)


def fourier(
    x: Node, length: int, *, one_sided: bool, inverse: bool = False, taper: Operand = 1.0
) -> Node:
    """Along the last axis but one. The last has the real and any imaginary parts."""
    check_rank(x, 2)
    expect(x.shape[-1] in (1, 2) and x.size and length > 0, f"it cannot transform {x.shape}")
    if length > _LONGEST_TRANSFORM:
        raise Unsupported(f"it has {length:,} points, and the limit is {_LONGEST_TRANSFORM:,}")
    x, taper = cut(x, -2, 0, length), as_node(taper)
    expect(taper.size in (1, length), f"its window of {taper.size} does not fit {length} points")
    bins = np.arange(length // 2 + 1 if one_sided else length)
    waves = np.exp((2j if inverse else -2j) * np.pi / length * np.outer(bins, range(x.shape[-2])))
    if isinstance(taper.op, Constant):
        waves *= taper.op.values.ravel()
    else:
        x = multiply(x, reshape(taper, (-1, 1)))
    parts = np.stack([waves, 1j * waves][: x.shape[-1]], -1) / (length if inverse else 1)
    matrix = np.stack([parts.real, parts.imag], 1).reshape(2 * len(bins), -1)
    y = mix(reshape(x, (*x.shape[:-2], -1)), -1, matrix, is_learnt=False)
    return reshape(y, (*x.shape[:-2], len(bins), 2))


def frames(x: Node, axis: int, length: int, step: int) -> Node:
    """The axis becomes two: the frames, and the samples of each."""
    expect(length > 0 and step > 0, "its frames' length and step must be positive")
    return window(x, axis, 0, (positions(x.shape[axis], length, step, (0, 0)), step), (length, 1))


def rotary(x: Node, cos: Node, sin: Node, *, interleaved: bool) -> Node:
    """Turn pairs of features by angles that all heads share. Heads are the last axis but one."""
    check_rank(cos, 1)
    half, (cos, sin) = cos.shape[-1], (unsqueeze(each, [-2]) for each in (cos, sin))
    expect(2 * half <= x.shape[-1], f"angles of {half} pairs do not fit {x.shape}")
    ends = [(0, 2 * half, 2), (1, 2 * half, 2)] if interleaved else [(0, half), (half, 2 * half)]
    a, b = (cut(x, -1, *each) for each in ends)
    turned = [subtract(multiply(a, cos), multiply(b, sin)), add(multiply(a, sin), multiply(b, cos))]
    return concat(
        [(interleave if interleaved else concat)(turned, -1), cut(x, -1, 2 * half, None)], -1
    )
