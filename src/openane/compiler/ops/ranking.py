"""Graph builders for the places of the largest and the smallest values."""

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Reduction
from openane.compiler.limits import EXACT_INTEGERS
from openane.compiler.ops.arithmetic import add, affine, by_sign, compare, multiply, where
from openane.compiler.ops.linear import Linear
from openane.compiler.ops.reductions import reduce
from openane.compiler.ops.shaping import axis_of, concat, move_axis, pad, reshape, unsqueeze
from openane.isa.program import MAX_TASKS, WIDE_INTEGERS
from openane.isa.task import RADIX

_PAIRS_FOR_A_ROUND = 16
"""Finding one more extreme costs about as much as comparing each value with so many others."""
_TASKS_IN_A_ROUND = 24


def arg_extreme(kind: Reduction, x: Node, axis: int, keep: bool, *, last: bool = False) -> Node:
    """The index of the first or last maximum or minimum."""
    axis = axis_of(x, axis)
    hits = move_axis(compare("==", x, reduce(kind, x, [axis])), axis, -1)
    place = place_of(hits, last=last)
    return move_axis(place, -1, axis) if keep else reshape(place, place.shape[:-1])


def place_of(hits: Node, *, last: bool = False) -> Node:
    """Of the first or last 1 along the last axis, which stays with size 1."""
    if (size := hits.shape[-1]) <= EXACT_INTEGERS:
        best = reduce("maximum", affine(hits, np.arange(size)[:: 1 if last else -1]), [-1])
        return best if last else affine(best, -1, size - 1)
    if size > WIDE_INTEGERS:
        raise Unsupported(f"its axis has {size:,} places, and the limit is {WIDE_INTEGERS:,}")
    blocks = reshape(pad(hits, [(0, -size % RADIX)]), (*hits.shape[:-1], -1, RADIX))
    ranks = np.arange(1, RADIX + 1)[:: 1 if last else -1]
    bests = reduce("maximum", affine(blocks, ranks), [-1], keep=False)
    high = place_of(by_sign(bests, 0, 0, 1), last=last)
    best = reduce("maximum", multiply(bests, _is_at(high, bests.shape[-1])), [-1])
    low = affine(best, 1, -1) if last else affine(best, -1, RADIX)
    return (Linear.of(high) * RADIX + Linear.of(low)).value()


def _is_at(place: Node, size: int) -> Node:
    return compare("==", place, np.arange(size))


def top_k(x: Node, count: int, axis: int, *, largest: bool = True) -> list[Node]:
    """The values in order, and their indices. Of equal values, the earlier comes first."""
    rows = move_axis(x, axis, -1)
    size = rows.shape[-1]
    expect(0 < count <= size, f"an axis of {size:,} has no top {count:,}")
    by_pairs = size <= min(EXACT_INTEGERS, _PAIRS_FOR_A_ROUND * count)
    found = (_by_ranks if by_pairs else _one_by_one)(rows, count, largest)
    return [move_axis(each, -1, axis_of(x, axis)) for each in found]


def _by_ranks(x: Node, count: int, largest: bool) -> tuple[Node, Node]:
    """A value's rank is the number of those that come before it."""
    size, own, others = x.shape[-1], unsqueeze(x, [-1]), unsqueeze(x, [-2])
    ties = affine(compare("==", others, own), np.tri(size, k=-1))
    ranks = reduce("sum", add(compare(">" if largest else "<", others, own), ties), [-1], False)
    hits = compare("==", unsqueeze(ranks, [-2]), np.arange(count)[:, None])
    picked = where(hits, others, reduce("minimum", others, [-1]))
    values = reduce("maximum", picked, [-1], keep=False)
    return values, reshape(place_of(hits), values.shape)


def _one_by_one(x: Node, count: int, largest: bool) -> tuple[Node, Node]:
    if count > (most := MAX_TASKS // _TASKS_IN_A_ROUND):
        raise Unsupported(f"it finds the top {count:,}, and the limit for this axis is {most:,}")
    values, places, is_free = [], [], None
    worst = reduce("minimum" if largest else "maximum", x, [-1])
    for _ in range(count):
        left = x if is_free is None else where(is_free, x, worst)
        values.append(reduce("maximum" if largest else "minimum", left, [-1]))
        hits = compare("==", left, values[-1])
        places.append(place_of(hits if is_free is None else multiply(hits, is_free)))
        is_free = multiply(is_free or 1.0, compare("!=", places[-1], np.arange(x.shape[-1])))
    return concat(values, -1), concat(places, -1)
