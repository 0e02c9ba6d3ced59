"""Graph builders for reading at indices, which may be known only at run time."""

import math
from functools import partial, reduce

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Affine, Concat, Constant, Index, Lookup, Reshape, Window
from openane.compiler.limits import MAX_CHANNELS, MAX_ELEMENTS
from openane.compiler.ops.arithmetic import add, affine, clip, compact, compare, multiply, where
from openane.compiler.ops.shaping import (
    Operand,
    as_node,
    axis_of,
    broadcast,
    check_rank,
    cut,
    known,
    move_axis,
    reshape,
    take,
    transpose,
    unsqueeze,
)
from openane.isa.program import WIDE_INTEGERS


def places(indices: Operand, size: int) -> Node:
    """Indices into an axis of this size, with negative ones counted from its end."""
    if not isinstance(op := (x := as_node(indices)).op, Constant):
        if not 0 < size <= WIDE_INTEGERS:
            raise Unsupported(f"its axis has {size:,} places, and the limit is {WIDE_INTEGERS:,}")
        return Node(Index(size), (x,), x.shape)
    is_inside = (-size <= op.values) & (op.values < size)
    expect(is_inside.all(), f"an index is outside its axis of {size:,}")
    return as_node(op.values % size)


def unspread(x: Node) -> Node:
    """Without the repeats of a broadcast."""
    if isinstance(x.op, Constant):
        return as_node(compact(x.op.values, x.ndim))
    while isinstance(op := x.op, Window) and len(op.steps) == x.inputs[0].shape[op.axis] == 1:
        x = x.inputs[0]
    return x


def rows_at(tables: Node, at: Node) -> Node:
    """The rows of (G, N, W) at `places` of (G, K)."""
    groups, rows, width = tables.shape
    if isinstance(at.op, Constant):
        flat = at.op.values + rows * np.arange(groups)[:, None]
        return take(reshape(tables, (groups * rows, width)), 0, flat)
    if rows <= MAX_CHANNELS:
        return Node(Lookup(), (tables, at), (*at.shape, width))
    middle = rows // 2
    first = rows_at(cut(tables, 1, 0, middle), clip(at, -math.inf, middle - 1))
    second = rows_at(cut(tables, 1, middle, None), clip(affine(at, 1, -middle), 0, math.inf))
    return where(unsqueeze(compare("<", at, middle), [2]), first, second)


def gather(x: Node, axis: int, indices: Operand, shared: int = 0) -> Node:
    """As numpy's `take`. The first `shared` axes of x and of the indices go together."""
    axis, given = axis_of(x, axis), as_node(indices)
    if isinstance(given.op, Constant) and not shared:
        return take(x, axis, given.op.values)
    fits = 0 <= shared <= axis and given.shape[:shared] == x.shape[:shared]
    expect(fits and x.size and given.size, f"indices of {given.shape} do not fit {x.shape}")
    outer, own = x.shape[:axis], given.shape[shared:]
    at = reshape(places(given, x.shape[axis]), (*outer[:shared], *[1] * (axis - shared), -1))
    at = reshape(_spread(at, (*outer, at.shape[-1])), (math.prod(outer), -1))
    rows = rows_at(reshape(x, (at.shape[0], x.shape[axis], -1)), at)
    return reshape(rows, (*outer, *own, *x.shape[axis + 1 :]))


def _spread(x: Node, shape: tuple[int, ...]) -> Node:
    if isinstance(x.op, Constant):
        return as_node(np.broadcast_to(x.op.values, shape))
    return broadcast(x, shape)


class Columns:
    """Arranges tensors as (group, axis, column), so that element-wise indices pick whole rows.

    The columns are the axes along which the indices only repeat.
    """

    def __init__(self, x: Node, axis: int, indices: Node) -> None:
        self.axis = axis = axis_of(x, axis)
        others = [at for at in range(x.ndim) if at != axis]
        fits = indices.ndim == x.ndim and all(indices.shape[at] <= x.shape[at] for at in others)
        expect(fits and x.size and indices.size, f"indices of {indices.shape} do not fit {x.shape}")
        distinct = unspread(indices)
        groups = [at for at in others if distinct.shape[at] > 1]
        self._order = [*groups, axis, *(at for at in others if at not in groups)]
        self._shape, self._groups = indices.shape, math.prod(indices.shape[at] for at in groups)
        along = tuple(n if at == axis else 1 for at, n in enumerate(indices.shape))
        at = places(distinct, x.shape[axis])
        at = _spread(at, np.broadcast_shapes(at.shape, along))
        self.places = reshape(transpose(at, self._order), (self._groups, -1))

    def of(self, x: Node) -> Node:
        for axis, size in enumerate(self._shape):
            x = x if axis == self.axis else cut(x, axis, 0, size)
        return reshape(transpose(x, self._order), (self._groups, x.shape[self.axis], -1))

    def restored(self, x: Node) -> Node:
        shape = [x.shape[1] if at == self.axis else self._shape[at] for at in self._order]
        return transpose(reshape(x, shape), np.argsort(self._order).tolist())


def gather_elements(x: Node, axis: int, indices: Operand) -> Node:
    columns = Columns(x, axis, as_node(indices))
    return columns.restored(rows_at(columns.of(x), columns.places))


def flat_places(x: Node, indices: Node, first: int = 0) -> Node:
    """The last axis of the indices is for the axes of x from `first` on. This joins them."""
    check_rank(indices, 1)
    sizes = x.shape[first : first + indices.shape[-1]]
    fits = 0 <= first < indices.ndim and 0 < len(sizes) == indices.shape[-1] and indices.size
    expect(fits and x.size, f"indices of {indices.shape} do not fit {x.shape}")
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    if isinstance(op := indices.op, Constant):
        parts = [places(op.values[..., axis], size) for axis, size in enumerate(sizes)]
        return as_node(np.tensordot(strides, [known(each, "") for each in parts], 1))
    parts = [places(take(indices, -1, axis), size) for axis, size in enumerate(sizes)]
    if len(parts) == 1:
        return parts[0]
    # A place beyond its own axis must miss, and not pass for one in the next row.
    are_inside = [compare(">=", each, 0) for each in parts]
    are_inside += map(partial(compare, "<"), parts, sizes)
    total = reduce(add, map(affine, parts, strides))
    return where(reduce(multiply, are_inside), total, float(math.prod(sizes)))


def gather_nd(x: Node, indices: Operand, shared: int = 0) -> Node:
    flat = flat_places(x, given := as_node(indices), shared)
    rest = x.shape[shared + given.shape[-1] :]
    return gather(reshape(x, (*x.shape[:shared], -1, *rest)), shared, flat, shared)


def one_hot(indices: Node, size: int, axis: int, on: Operand, off: Operand) -> Node:
    expect(0 < size <= WIDE_INTEGERS, f"its size cannot be {size:,}")
    hits = compare("==", unsqueeze(places(indices, size), [-1]), np.arange(size))
    return where(move_axis(hits, -1, axis), on, off)


def band(x: Node, lowest: float, highest: float) -> Node:
    """Zeros but on these diagonals of the last two axes. Those above the main one are positive."""
    check_rank(x, 2)
    diagonals = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    return where((lowest <= diagonals) & (diagonals <= highest), x, 0.0)


def entry(x: Operand, index: int) -> int | tuple[Node, int, int]:
    """One of a list's integers: a constant, or an element of a run-time tensor plus a constant."""
    node, offset = as_node(x), 0.0
    expect(index < node.size, f"a list of {node.size} has too few entries")
    while True:
        match op := node.op:
            case Constant():
                return int(np.clip(op.values.flat[index] + offset, -MAX_ELEMENTS, MAX_ELEMENTS))
            case Reshape():
                node = node.inputs[0]
            case Affine(relu=False) if (op.scale == 1).all() and np.isfinite(op.offset).all():
                offset += np.broadcast_to(op.offset, node.shape).flat[index]
                node = node.inputs[0]
            case Window() if node.inputs[0].ndim == node.ndim == 1:
                node, index = node.inputs[0], op.start + index * op.steps[0][1]
            case Concat() if node.ndim == 1:
                ends = np.cumsum([each.size for each in node.inputs])
                part = int(np.searchsorted(ends, index, "right"))
                node = node.inputs[part]
                index -= int(ends[part]) - node.size
            case _:
                return node, index, int(offset)


Bound = int | tuple[Node, int, int] | None


def counted_from(start: Bound, stop: Bound, step: int) -> Node:
    """A range whose start is known only at run time, but whose length is fixed."""
    if not (isinstance(start, tuple) and isinstance(stop, tuple) and start[:2] == stop[:2]):
        raise Unsupported(
            "its size depends on the data; give the input behind that a value with --fix"
        )
    expect(step, "its step is 0")
    first = take(reshape(start[0], [-1]), 0, [start[1]])
    return affine(first, 1, np.arange(start[2], stop[2], step))


def picks(size: int, start: Bound, stop: Bound, step: int = 1) -> Node:
    """The indices of a slice, by Python's rules."""
    if isinstance(start, tuple) or isinstance(stop, tuple):
        return counted_from(start, stop, step)
    expect(step, "a slice's step is 0")
    return as_node(np.arange(size)[start:stop:step])


def sliced(x: Node, axis: int, start: Bound, stop: Bound, step: int = 1) -> Node:
    if isinstance(start, tuple) or isinstance(stop, tuple):
        return gather(x, axis, counted_from(start, stop, step))
    return cut(x, axis, start, stop, step)


def after(start: Bound, count: int) -> Bound:
    """The end of so many elements from a start."""
    if isinstance(start, tuple):
        return (*start[:2], start[2] + count)
    end = (start or 0) + count
    return None if (start or 0) < 0 <= end else end
