"""Graph builders for operations that move elements without changing them."""

import math
from collections.abc import Iterable, Sequence, Sized
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from openane.compiler.errors import Unsupported, blaming_input, expect
from openane.compiler.ir.evaluate import moved
from openane.compiler.ir.graph import Node, check_size
from openane.compiler.ir.operations import (
    Concat,
    Constant,
    Input,
    Pad,
    Pair,
    Reshape,
    Shape,
    Transpose,
    Window,
)
from openane.isa.errors import InputError
from openane.isa.program import MAX_TASKS

Operand = Node | np.ndarray | float
PIXEL_SHUFFLE = (0, 1, 4, 2, 5, 3)
"""From [item][channel][row phase][column phase][row][column] to the phases side by side."""
_REVERSAL_ELEMENTS = 1 << 17
_LONGEST_PERIOD = 1024


def placeholder(name: str, shape: Iterable[int]) -> Node:
    """An input of the graph."""
    return Node(Input(name), (), tuple(map(int, shape)), layer=name)


def as_node(x: Node | ArrayLike) -> Node:
    if isinstance(x, Node):
        return x
    if x is None:
        raise InputError("an input is missing")
    values = np.asarray(x)
    expect(values.dtype.kind not in "OSUc", "a constant does not hold real numbers")
    values = values if values.dtype == np.float32 else values.astype(np.float64)
    return Node(Constant(values), (), values.shape)


def known(x: Operand | None, what: str) -> np.ndarray:
    """The values of an operand that has to be a constant."""
    if isinstance(x, Node):
        if not isinstance(x.op, Constant):
            raise Unsupported(f"{what} must be constant")
        return x.op.values
    if x is None:
        raise InputError(f"{what} must be given")
    return np.asarray(x)


def axis_of(x: Node, axis: int) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise InputError(f"a tensor of shape {x.shape} has no axis {axis}")
    return int(axis) % x.ndim


def scalar(values: np.ndarray, what: str) -> float:
    expect(values.size == 1, f"{what} must be one number, not of shape {values.shape}")
    return float(values.item())


def check_lengths(count: int, **lists: Sized) -> None:
    """Settings that have an entry for each of `count` axes."""
    for name, entries in lists.items():
        expect(len(entries) == count, f"its {name} must be for {count} axes, not {len(entries)}")


def check_rank(x: Node, least: int, most: float = math.inf) -> None:
    expect(x.ndim >= least, f"an input of shape {x.shape} has fewer than {least} axes")
    expect(x.ndim <= most, f"an input of shape {x.shape} has more than {most} axes")


def common_shape(*shapes: Sequence[int]) -> Shape:
    """What the shapes broadcast to."""
    with blaming_input(f"the shapes {', '.join(str(tuple(x)) for x in shapes)} do not broadcast"):
        return np.broadcast_shapes(*shapes)


def reshape(x: Node, shape: Iterable[int]) -> Node:
    """One size may be -1."""
    sizes = [int(size) for size in shape]
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = x.size // math.prod(size for size in sizes if size != -1)
    if math.prod(sizes) != x.size or min(sizes, default=0) < 0:
        raise InputError(f"cannot reshape {x.shape} to {tuple(sizes)}")
    if isinstance(x.op, Constant):
        return as_node(x.op.values.reshape(sizes))
    return x if tuple(sizes) == x.shape else Node(Reshape(), (x,), tuple(sizes))


def with_rank(x: Node, rank: int) -> Node:
    return reshape(x, (1,) * (rank - x.ndim) + x.shape)


def flatten(x: Node, axis: int) -> Node:
    """As a matrix, whose rows are the axes before this one."""
    expect(-x.ndim <= axis <= x.ndim, f"a tensor of shape {x.shape} has no axis {axis}")
    return reshape(x, (math.prod(x.shape[:axis]), -1))


def squeeze(x: Node, axes: Iterable[int] | None = None) -> Node:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = ones if axes is None else [axis_of(x, axis) for axis in axes]
    return reshape(x, (size for axis, size in enumerate(x.shape) if axis not in dropped))


def unsqueeze(x: Node, axes: Iterable[int]) -> Node:
    axes = list(axes)
    rank, sizes = x.ndim + len(axes), iter(x.shape)
    added = {axis % rank for axis in axes if -rank <= axis < rank}
    expect(len(added) == len(axes), f"cannot add the axes {axes} to {x.shape}")
    return reshape(x, [1 if axis in added else next(sizes) for axis in range(rank)])


def transpose(x: Node, order: Iterable[int]) -> Node:
    axes = tuple(axis_of(x, axis) for axis in order)
    if sorted(axes) != list(range(x.ndim)):
        raise InputError(f"{axes} is not an order of the axes of {x.shape}")
    shape = tuple(x.shape[axis] for axis in axes)
    if isinstance(x.op, Constant):
        return as_node(x.op.values.transpose(axes))
    longer = [axis for axis in axes if x.shape[axis] > 1]
    return reshape(x, shape) if longer == sorted(longer) else Node(Transpose(axes), (x,), shape)


def move_axis(x: Node, source: int, target: int) -> Node:
    order = [axis for axis in range(x.ndim) if axis != axis_of(x, source)]
    order.insert(axis_of(x, target), source)
    return transpose(x, order)


def window(x: Node, axis: int, start: int, *steps: Pair) -> Node:
    shape = (*x.shape[:axis], *(count for count, _ in steps), *x.shape[axis + 1 :])
    if 0 in shape:
        return as_node(np.zeros(shape))
    if start < 0 or start + sum((count - 1) * step for count, step in steps) >= x.shape[axis]:
        raise InputError(f"a slice reaches outside axis {axis} of {x.shape}")
    moving = [(count, step) for count, step in steps if count > 1]
    if moving == [(x.shape[axis], 1)] or (not moving and x.shape[axis] == 1):
        return reshape(x, shape)
    node = Node(op := Window(axis, start, steps), (x,), shape)
    if isinstance(x.op, Constant) and len(steps) == 1 and node.size < x.size:
        return as_node(moved(op, [x.op.values]))
    return node


def cut(x: Node, axis: int, start: int | None, stop: int | None, step: int = 1) -> Node:
    """A slice, by Python's rules."""
    axis = axis_of(x, axis)
    expect(step, "a slice's step is 0")
    picked = range(x.shape[axis])[start:stop:step]
    if step > 0 or len(picked) < 2:
        return window(x, axis, picked.start, (len(picked), abs(step)))
    return _reverse(window(x, axis, picked[-1], (len(picked), -step)), axis)


def _reverse(x: Node, axis: int) -> Node:
    """Strides cannot be negative, but n copies of a row of n hold it backwards at stride n - 1."""
    size = x.shape[axis]
    if not x.size:
        return x
    chunk = 1 if size < 4 else max(1, math.isqrt(size), min(size, _REVERSAL_ELEMENTS // x.size))
    parts = []
    for start in range(0, size, chunk):
        n = min(chunk, size - start)
        copies = window(x, axis, start, (n, 0), (n, 1))
        row = reshape(copies, (*x.shape[:axis], n * n, *x.shape[axis + 1 :]))
        parts.append(window(row, axis, n - 1, (n, n - 1)))
    return concat(parts[::-1], axis)


def split(x: Node, axis: int, sizes: Sequence[int]) -> list[Node]:
    if sum(sizes) != x.shape[axis_of(x, axis)] or min(sizes, default=0) < 0:
        raise InputError(f"parts of {list(sizes)} do not make up axis {axis} of {x.shape}")
    return [cut(x, axis, *ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]


def equal_parts(x: Node, axis: int, count: int) -> list[int]:
    size = x.shape[axis_of(x, axis)]
    expect(0 < count <= size, f"an axis of {size} cannot be split in {count}")
    return [size // count] * count


def concat(parts: Sequence[Operand], axis: int) -> Node:
    expect(parts, "it has no inputs")
    nodes = [as_node(part) for part in parts]
    nodes = [node for node in nodes if node.size] or nodes[:1]
    axis = axis_of(nodes[0], axis)
    if len({(node.ndim, node.shape[:axis], node.shape[axis + 1 :]) for node in nodes}) > 1:
        raise InputError(f"cannot join shapes {[node.shape for node in nodes]} on axis {axis}")
    shape = list(nodes[0].shape)
    shape[axis] = sum(node.shape[axis] for node in nodes)
    return nodes[0] if len(nodes) == 1 else Node(Concat(axis), tuple(nodes), tuple(shape))


def stack(parts: Sequence[Operand], axis: int) -> Node:
    return concat([unsqueeze(as_node(part), [axis]) for part in parts], axis)


def interleave(parts: Sequence[Operand], axis: int) -> Node:
    expect(parts, "it has no inputs")
    first = as_node(parts[0])
    axis = axis_of(first, axis)
    return reshape(stack(parts, axis + 1), (*first.shape[:axis], -1, *first.shape[axis + 1 :]))


def broadcast(x: Node, shape: Sequence[int]) -> Node:
    target = common_shape(x.shape, shape)
    x = with_rank(x, len(target))
    for axis, size in enumerate(target):
        if size != x.shape[axis]:
            x = window(x, axis, 0, (size, 0))
    return x


def repeat(x: Node, axis: int, times: int, *, whole: bool = False) -> Node:
    """Repeat each element along an axis, or the whole axis."""
    expect(times >= 0, f"cannot repeat an axis {times} times")
    steps = [(x.shape[axis_of(x, axis)], 1), (int(times), 0)]
    copies = window(x, axis, 0, *(steps[::-1] if whole else steps))
    return reshape(copies, (*x.shape[:axis], x.shape[axis] * times, *x.shape[axis + 1 :]))


def tile(x: Node, repeats: Sequence[int]) -> Node:
    check_lengths(x.ndim, repeats=repeats)
    for axis, times in enumerate(repeats):
        x = repeat(x, axis, times, whole=True)
    return x


def take(x: Node, axis: int, indices: ArrayLike) -> Node:
    """Gather constant indices, as one slice for each run that is evenly spaced."""
    axis, array = axis_of(x, axis), np.asarray(indices, np.int64)
    is_inside = (-x.shape[axis] <= array) & (array < x.shape[axis])
    expect(is_inside.all(), f"an index is outside axis {axis} of {x.shape}")
    shape = (*x.shape[:axis], *array.shape, *x.shape[axis + 1 :])
    if not array.size:
        return as_node(np.zeros(shape))
    return reshape(_gathered(x, axis, array.ravel() % x.shape[axis]), shape)


def _gathered(x: Node, axis: int, picks: np.ndarray) -> Node:
    steps = np.diff(picks)
    ends = np.flatnonzero(np.diff(steps)) + 1
    runs = len(ends) // 2
    for period in range(2, min(runs // 2, _LONGEST_PERIOD)):
        # Indices that repeat a pattern, as in resampling, take a slice for each place in it.
        if steps[period] == steps[0] and np.array_equal(steps[period:], steps[:-period]):
            whole = len(picks) - len(picks) % period
            phases = [_gathered(x, axis, picks[start:whole:period]) for start in range(period)]
            rest = [_gathered(x, axis, picks[whole:])] if whole < len(picks) else []
            return concat([interleave(phases, axis), *rest], axis)
    if runs > MAX_TASKS:
        raise Unsupported(f"its irregular indices would take more than {MAX_TASKS:,} tasks")
    parts, first = [], 0
    while first < len(picks):
        step = int(steps[first]) if first < len(steps) else 1
        following = np.searchsorted(ends, first, "right")
        last = int(ends[following]) if following < len(ends) else len(picks) - 1
        run = window(x, axis, int(min(picks[first], picks[last])), (last - first + 1, abs(step)))
        parts.append(_reverse(run, axis) if step < 0 else run)
        first = last + 1
    return concat(parts, axis)


def pad(x: Node, widths: Sequence[Pair], mode: str = "constant", value: float = 0.0) -> Node:
    """Widths are for the last axes, and negative ones crop. The modes are numpy's."""
    check_rank(x, len(widths))
    widths = [(0, 0)] * (x.ndim - len(widths)) + [(int(a), int(b)) for a, b in widths]
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True))
    check_size(shape)
    for axis, (before, after) in enumerate(widths):
        x = cut(x, axis, max(0, -before), max(0, x.shape[axis] + min(0, after)))
    grown = tuple((max(0, before), max(0, after)) for before, after in widths)
    if mode == "constant":
        if not x.size:
            return broadcast(as_node(value), shape)
        return x if shape == x.shape else Node(Pad(grown, float(value)), (x,), shape)
    if mode not in ("reflect", "symmetric", "edge", "wrap"):
        raise Unsupported(f"padding mode '{mode}' is unknown")
    expect(x.size, f"an empty tensor cannot be padded in mode '{mode}'")
    for axis, (before, after) in enumerate(grown):
        size = x.shape[axis]
        picks = np.pad(np.arange(size), (before, after), mode)  # type: ignore[call-overload]
        x = concat([take(x, axis, picks[:before]), x, take(x, axis, picks[before + size :])], axis)
    return x


def _check_blocks(x: Node, block: int) -> None:
    check_rank(x, 4, 4)
    expect(block > 0, f"its block size of {block} is not positive")


def depth_to_space(x: Node, block: Pair, *, channel_first: bool) -> Node:
    """With `channel_first` this is a pixel shuffle: the channel is the slowest part of C."""
    _check_blocks(x, min(block))
    n, _, h, w = x.shape
    if channel_first:
        x = transpose(reshape(x, (n, -1, *block, h, w)), PIXEL_SHUFFLE)
    else:
        x = transpose(reshape(x, (n, *block, -1, h, w)), (0, 3, 4, 1, 5, 2))
    return reshape(x, (n, -1, h * block[0], w * block[1]))


def space_to_depth(x: Node, block: int, *, channel_first: bool) -> Node:
    _check_blocks(x, block)
    n, c, h, w = x.shape
    x = reshape(x, (n, c, h // block, block, w // block, block))
    x = transpose(x, (0, 1, 3, 5, 2, 4) if channel_first else (0, 3, 5, 1, 2, 4))
    return reshape(x, (n, -1, h // block, w // block))
