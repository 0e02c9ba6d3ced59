"""Graph builders for reductions, softmax and normalisation."""

import math
from collections.abc import Iterable

from openane.compiler.errors import Unsupported
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Normalize, Planar, Reduction, Softmax
from openane.compiler.limits import LONGEST_AXIS, divisor
from openane.compiler.ops.arithmetic import (
    absolute,
    add,
    affine,
    exp,
    log,
    multiply,
    rsqrt,
    sqrt,
    square,
    subtract,
)
from openane.compiler.ops.shaping import axis_of, pad, reshape, squeeze, transpose

NAMES = ("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")
"""The reductions that model formats have in common."""


def _reduced_axes(x: Node, axes: Iterable[int] | None) -> tuple[int, ...]:
    if not x.size:
        raise Unsupported("it reduces an empty tensor")
    return tuple(sorted({axis_of(x, axis) for axis in (range(x.ndim) if axes is None else axes)}))


def reduce(kind: Reduction, x: Node, axes: Iterable[int] | None, keep: bool = True) -> Node:
    """Reduce over the axes, or over all of them for None."""
    chosen = list(_reduced_axes(x, axes))
    shape = tuple(1 if axis in chosen else size for axis, size in enumerate(x.shape))
    count = x.size // math.prod(shape)
    if count // divisor(count) > LONGEST_AXIS:
        # No rectangle that a task can describe has this many elements, so fill up the next one.
        kept = [axis for axis in range(x.ndim) if axis not in chosen]
        rows = reshape(transpose(x, kept + chosen), (-1, count))
        neutral = {"sum": 0.0, "maximum": -math.inf, "minimum": math.inf}[kind]
        if count > LONGEST_AXIS**2:
            raise Unsupported(f"it reduces {count:,} elements at once")
        filled = pad(rows, [(0, -count % LONGEST_AXIS)], value=neutral)
        x = reshape(reduce(kind, filled, [1]), shape)
    elif count > 1:
        x = Node(Planar(reduce=kind, axes=tuple(chosen)), (x,), shape)
    return x if keep else squeeze(x, chosen)


def mean(x: Node, axes: Iterable[int] | None, keep: bool = True) -> Node:
    total = reduce("sum", x, axes, keep)
    return affine(total, total.size / x.size)


def log_sum_exp(x: Node, axes: Iterable[int] | None, keep: bool = True) -> Node:
    axes = None if axes is None else list(axes)
    peak = reduce("maximum", x, axes)
    total = log_of_sum(exp(subtract(x, peak)), axes, keep)
    return add(total, reshape(peak, total.shape))


def log_of_sum(shares: Node, axes: Iterable[int] | None, keep: bool = True) -> Node:
    """For terms of at most 1, however many: their sum is scaled to stay within fp16."""
    total = reduce("sum", shares, axes, keep)
    shift = max(0, (shares.size // total.size).bit_length() - 15)
    return affine(log(affine(total, 2.0**-shift)), 1, shift * math.log(2))


def named_reduction(name: str, x: Node, axes: Iterable[int] | None, keep: bool) -> Node:
    """One of `NAMES`, in lower case."""
    match name:
        case "sum":
            return reduce("sum", x, axes, keep)
        case "max" | "min":
            return reduce("maximum" if name == "max" else "minimum", x, axes, keep)
        case "mean":
            return mean(x, axes, keep)
        case "l1":
            return reduce("sum", absolute(x), axes, keep)
        case "sumsquare":
            return reduce("sum", square(x), axes, keep)
        case "l2":
            return sqrt(reduce("sum", square(x), axes, keep))
        case "logsum":
            return log(reduce("sum", x, axes, keep))
        case "logsumexp":
            return log_sum_exp(x, axes, keep)
    raise Unsupported(f"the engine has no '{name}' reduction")


def softmax(x: Node, axes: Iterable[int], *, is_log: bool = False) -> Node:
    return Node(Softmax(_reduced_axes(x, axes), is_log), (x,), x.shape)


def inverse_rms(x: Node, axes: Iterable[int], epsilon: float) -> Node:
    return rsqrt(affine(mean(square(x), axes), 1, epsilon))


def normalize(x: Node, axes: Iterable[int], epsilon: float, *, centres: bool = True) -> Node:
    """The core of layer norm, or without `centres` of RMS norm."""
    return Node(Normalize(_reduced_axes(x, axes), epsilon, centres), (x,), x.shape)


def standardize(x: Node, axes: Iterable[int], epsilon: float) -> Node:
    """The core of instance and group norm. A plane's mean often dwarfs its contrast."""
    return Node(Normalize(_reduced_axes(x, axes), epsilon, recentres=True), (x,), x.shape)


def l2_normalize(x: Node, axes: Iterable[int], epsilon: float = 0.0) -> Node:
    return multiply(x, rsqrt(affine(reduce("sum", square(x), axes), 1, epsilon)))
