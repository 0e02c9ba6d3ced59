"""Graph builders for writing at indices, which may be known only at run time."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Constant
from openane.compiler.ops import arithmetic
from openane.compiler.ops.arithmetic import add, compare, where
from openane.compiler.ops.indexing import Columns, flat_places, gather, places, rows_at
from openane.compiler.ops.matrices import matmul
from openane.compiler.ops.ranking import place_of
from openane.compiler.ops.reductions import reduce
from openane.compiler.ops.shaping import (
    Operand,
    as_node,
    concat,
    cut,
    move_axis,
    reshape,
    take,
    unsqueeze,
)

_MODES: dict[str, Callable[[Node, Node], Node]] = {
    "update": lambda _, new: new,
    "add": add,
    "mul": arithmetic.multiply,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
}
_FEW_ROWS, _MOST_ROWS = 4, 1024
"""Few rows are written one by one. So are more, in the modes that have no better way."""


def assign(x: Node, indices: Sequence[Operand], updates: Node) -> Node:
    """x, with the updates where the lists of indices for its first axes cross."""
    lists = [as_node(each) for each in indices]
    shape = (*(each.size for each in lists), *x.shape[len(lists) :])
    expect(updates.size == math.prod(shape), f"updates of {updates.shape} do not fill {shape}")
    if not updates.size:
        return x
    parts = [x]
    for axis, at in enumerate(lists):
        parts.append(gather(parts[-1], axis, at))
    result = reshape(updates, shape)
    for axis, at in reversed(list(enumerate(lists))):
        result = scatter(parts[axis], axis, at, result)
    return result


def scatter(x: Node, axis: int, indices: Node, updates: Node, mode: str = "update") -> Node:
    """Write or combine slices along one axis, at a list of indices."""
    size = x.shape[axis]
    at = places(reshape(indices, (1, -1)), size)
    if isinstance(at.op, Constant) and mode == "update":
        spots, order = at.op.values.ravel().astype(int), np.arange(size)
        if (np.diff(spots) == 1).all():
            return concat(
                [cut(x, axis, 0, spots[0]), updates, cut(x, axis, spots[-1] + 1, None)], axis
            )
        order[spots] = size + np.arange(len(spots))
        return take(concat([x, updates], axis), axis, order)
    if at.size == 1:
        return _rows_written(x, axis, reshape(at, [1] * x.ndim), updates, mode)
    front = move_axis(x, axis, 0)
    rows = reshape(front, (1, size, -1))
    new = reshape(move_axis(updates, axis, 0), (1, at.size, -1))
    return move_axis(reshape(_written(rows, at, new, mode), front.shape), 0, axis)


def _rows_written(x: Node, axis: int, at: Node, new: Node, mode: str) -> Node:
    """One slice along the axis, whose place may vary along the others."""
    if mode not in _MODES:
        raise Unsupported(f"its mode '{mode}' is not supported")
    counting = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return where(_equal(at, counting), _MODES[mode](x, new), x)


def _equal(at: Node, counting: np.ndarray) -> Node:
    if isinstance(at.op, Constant):
        return as_node(at.op.values == counting)
    return compare("==", at, counting)


def _written(rows: Node, at: Node, new: Node, mode: str) -> Node:
    """Rows of (G, N, W), with those of (G, K, W) at the places (G, K)."""
    if (count := at.shape[1]) <= _FEW_ROWS or mode not in ("update", "add"):
        if count > _MOST_ROWS:
            raise Unsupported(f"it has {count:,} indices; in this mode the limit is {_MOST_ROWS:,}")
        for number in range(count):
            place = unsqueeze(cut(at, 1, number, number + 1), [2])
            rows = _rows_written(rows, 1, place, cut(new, 1, number, number + 1), mode)
        return rows
    hits = compare("==", unsqueeze(at, [1]), np.arange(rows.shape[1])[:, None])
    if mode == "add":
        return add(rows, matmul(hits, new))
    latest = reshape(place_of(hits, last=True), rows.shape[:2])
    return where(reduce("maximum", hits, [2]), rows_at(new, places(latest, count)), rows)


def scatter_nd(x: Node, indices: Operand, updates: Node, mode: str = "update") -> Node:
    flat = flat_places(x, given := as_node(indices))
    lead, rest = x.shape[: given.shape[-1]], x.shape[given.shape[-1] :]
    expect(updates.shape == flat.shape + rest, f"updates of {updates.shape} do not fit its indices")
    if isinstance(flat.op, Constant) and mode == "update":
        # An exporter spells a slice out as all of its elements.
        spots = flat.op.values.ravel().astype(int)
        lists = [np.unique(each) for each in np.unravel_index(spots, lead)]
        if math.prod(map(len, lists)) == len(spots) and (np.diff(spots) > 0).all():
            return assign(x, lists, updates)
    new = reshape(updates, (flat.size, *rest))
    return reshape(scatter(reshape(x, (-1, *rest)), 0, flat, new, mode), x.shape)


def scatter_elements(
    x: Node, axis: int, indices: Operand, updates: Node, mode: str = "update"
) -> Node:
    columns = Columns(x, axis, given := as_node(indices))
    expect(updates.shape == given.shape, f"updates of {updates.shape} do not fit its indices")
    rows, new = columns.of(x), columns.of(updates)
    if isinstance(columns.places.op, Constant) and rows.shape[0] == 1:
        written = columns.restored(scatter(rows, 1, columns.places, new, mode))
    else:
        written = columns.restored(_written(rows, columns.places, new, mode))
    return assign(x, [np.arange(size) for size in written.shape], written)
