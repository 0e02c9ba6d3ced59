"""Graph builders for resizing."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Conv, Pair, Planar
from openane.compiler.limits import MAX_ELEMENTS, MAX_UPSAMPLED
from openane.compiler.ops.products import conv, mix
from openane.compiler.ops.shaping import (
    check_lengths,
    check_rank,
    cut,
    depth_to_space,
    interleave,
    move_axis,
    pad,
    repeat,
    reshape,
    take,
    window,
)

_FEWEST_DOUBLED = 1024
"""Fewer elements are copied as quickly as the cores double them."""
_LARGEST_MATRIX, _LARGEST_CUBIC, _STRETCH = 1 << 20, 1 << 24, 128
_SMALL_AXIS, _MOST_PHASES = 32, 8
"""Resizing is a product with a matrix, unless the axis is long and its pattern repeats."""


def source_positions(size: int, target: int, mode: str, scale: float | None = None) -> np.ndarray:
    """Where each output of a resize lies in the input, for ONNX's modes and two of Core ML's."""
    expect(size > 0 and 0 < target <= MAX_ELEMENTS, f"cannot resize an axis of {size} to {target}")
    index, scale = np.arange(target), scale or target / size
    centred = (index + 0.5) / scale - 0.5
    modes = {
        "asymmetric": index / scale,
        "align_corners": index * (size - 1) / max(target - 1, 1),
        "align_corners_or_centre": np.linspace(0, size - 1, target)
        + (target == 1) * (size - 1) / 2,
        "offset_corners": (index + 0.5) * max(1, size - 1) / target,
        "half_pixel": centred,
        "half_pixel_symmetric": centred + size / 2 * (1 - target / (size * scale)),
        "pytorch_half_pixel": centred if target > 1 else 0.0 * index,
        "tf_half_pixel_for_nn": centred + 0.5,
    }
    expect(mode in modes, f"there is no coordinate mode {mode!r}")
    return modes[mode]


def resize(x: Node, places: Mapping[int, np.ndarray], *, linear: bool) -> Node:
    """`places` says for some axes where each output lies in the input; whole, unless `linear`."""
    if doubled := _doubled(x, places):
        x, places = doubled, {axis: at for axis, at in places.items() if axis < x.ndim - 2}
    for axis in sorted(places, reverse=True):
        x = (_resize_linear if linear else _resize_nearest)(x, axis, places[axis])
    return x


def resize_cubic(
    x: Node, places: Mapping[int, np.ndarray], sharpness: float, *, excludes_outside: bool
) -> Node:
    """By Keys's kernel. Its taps beyond an edge read that edge, or else are left out."""
    for axis, at in sorted(places.items(), reverse=True):
        if (size := x.shape[axis]) * len(at) > _LARGEST_CUBIC:
            raise Unsupported(
                f"it resizes {size:,} to {len(at):,}, and the limit for their product is "
                f"{_LARGEST_CUBIC:,}; resize linearly instead"
            )
        taps = np.floor(at)[:, None].astype(int) + np.arange(-1, 3)
        d, a = np.abs(at[:, None] - taps), sharpness
        shares = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2)
        if excludes_outside:
            shares *= (taps >= 0) & (taps < size)
            shares /= shares.sum(axis=1, keepdims=True)
        matrix = np.zeros((len(at), size), np.float32)
        np.add.at(matrix, (np.arange(len(at))[:, None], taps.clip(0, size - 1)), shares)
        x = mix(x, axis, matrix, is_learnt=False)
    return x


def _doubled(x: Node, places: Mapping[int, np.ndarray]) -> Node | None:
    """Doubling rows, columns or both, as a kernel for each phase and a pixel shuffle."""
    count = math.prod(x.shape[:-2])
    if x.ndim < 3 or x.size < _FEWEST_DOUBLED or max(x.shape[-2:]) > MAX_UPSAMPLED:
        return None
    rows, columns = (_phase_taps(x.shape[axis], places.get(axis)) for axis in range(x.ndim)[-2:])
    if rows is None or columns is None or len(rows[0]) * len(columns[0]) == 1:
        return None
    channels = count if count <= MAX_UPSAMPLED else math.gcd(count, 1 << 13)
    block, pads = (len(rows[0]), len(columns[0])), (rows[1], columns[1])
    kernels = np.einsum("ay,bx->abyx", rows[0], columns[0]).astype(np.float32)
    weights = np.tile(kernels.reshape(-1, 1, *kernels.shape[2:]), (channels, 1, 1, 1))
    op = Conv(weights, np.zeros(len(weights)), pads=pads, groups=channels, replicates=True)
    planes = reshape(x, (-1, channels, *x.shape[-2:]))
    phases = Node(op, (planes,), (planes.shape[0], len(weights), *x.shape[-2:]))
    y = depth_to_space(phases, block, channel_first=True)
    return reshape(y, (*x.shape[:-2], *y.shape[2:]))


def _phase_taps(size: int, places: np.ndarray | None) -> tuple[np.ndarray, Pair] | None:
    """Each phase's weights and their padding, if the axis stays or doubles in a regular way."""
    if places is None or np.array_equal(places, np.arange(size)):
        return np.ones((1, 1)), (0, 0)
    if len(places) != 2 * size:
        return None
    shifts = places.reshape(size, 2) - np.arange(size)[:, None]
    if np.ptp(shifts, axis=0).max() > 1e-9 or np.abs(shifts).max() > 1:
        return None
    weights = np.maximum(0, 1 - np.abs(shifts[0, :, None] - [-1, 0, 1])).round(9)
    before, after = int(weights[:, 0].any()), int(weights[:, 2].any())
    return weights[:, 1 - before : 2 + after], (before, after)


def _resize_nearest(x: Node, axis: int, indices: np.ndarray) -> Node:
    size = x.shape[axis]
    picks = np.clip(indices, 0, size - 1).astype(np.int64)
    if np.array_equal(picks, np.arange(size).repeat(len(picks) // size)):
        return repeat(x, axis, len(picks) // size)
    return take(x, axis, picks)


def _resize_linear(x: Node, axis: int, places: np.ndarray) -> Node:
    size, factor = x.shape[axis], len(places) // x.shape[axis]
    if size > _SMALL_AXIS and 1 < factor <= _MOST_PHASES and len(places) == factor * size:
        phases = places.reshape(size, factor) - np.arange(size)[:, None]
        if np.ptp(phases, axis=0).max() < 1e-9 and np.abs(phases).max() < 1:
            edged = pad(x, [(1, 1)] + [(0, 0)] * (x.ndim - 1 - axis), "edge")
            return interleave([_between(edged, axis, 1 + at, size) for at in phases[0]], axis)
    places = np.clip(places, 0, size - 1)
    if np.array_equal(places, np.arange(size)):
        return x
    if size * len(places) <= _LARGEST_MATRIX:
        return mix(x, axis, _shares(places, np.arange(size)), is_learnt=False)
    return move_axis(_in_stretches(move_axis(x, axis, 0), places), 0, axis)


def _shares(places: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """How much of each input, along a new last axis, an output at each place takes."""
    return np.asarray(np.maximum(0, 1 - np.abs(places[..., None] - inputs)), np.float32)


def _in_stretches(x: Node, places: np.ndarray) -> Node:
    """An output reads two neighbours, so each stretch of a long first axis has a small matrix."""
    size, count = x.shape[0], len(places)
    length = max(1, min(_STRETCH, _STRETCH * count // size))
    places = np.pad(places, (0, -count % length), "edge").reshape(-1, length)
    width = min(size, math.ceil(np.ptp(places, axis=1).max()) + 2)
    starts = np.minimum(places[:, :1].astype(int), size - width)
    read = reshape(take(x, 0, starts + np.arange(width)), (1, len(places) * width, 1, -1))
    weights = _shares(places - starts, np.arange(width)).reshape(-1, width, 1, 1)
    y = conv(read, weights, groups=len(places), is_learnt=False)
    return cut(reshape(y, (-1, *x.shape[1:])), 0, 0, count)


def _between(x: Node, axis: int, place: float, count: int) -> Node:
    """`count` values from a fractional place on, each a mix of its two neighbours."""
    first, share = int(place := round(place, 9)), float(place % 1)
    a, b = (window(x, axis, start, (count, 1)) for start in (first, first + 1))
    if not share:
        return a
    if share > 0.5:  # the larger weight over the smaller is often whole, and so exact in fp16
        a, b, share = b, a, 1 - share
    return Node(Planar("add", pre_scale=1 / share - 1, scale=share), (a, b), a.shape)


def _check_target(x: Node, target: Sequence[int]) -> None:
    check_rank(x, len(target))
    fits = x.size and all(0 < size <= MAX_ELEMENTS for size in target)
    expect(fits, f"cannot resize {x.shape} to {tuple(target)}")


def scaled_sizes(x: Node, factors: Sequence[float]) -> list[int]:
    """The last two axes, each times its factor and rounded down."""
    check_rank(x, 2)
    check_lengths(2, factors=factors)
    expect(np.isfinite(factors).all(), "its factors are not finite")
    sizes = np.array(x.shape[-2:], np.float32) * np.array(factors, np.float32)  # so 10 * 0.7 is 7
    return [int(size) for size in np.minimum(sizes, 2 * MAX_ELEMENTS)]


def resize_bilinear(x: Node, target: Sequence[int], mode: str) -> Node:
    """Resize the last axes."""
    _check_target(x, target)
    sizes = enumerate(target, x.ndim - len(target))
    return resize(x, {at: source_positions(x.shape[at], n, mode) for at, n in sizes}, linear=True)


def upsample_nearest(x: Node, target: Sequence[int], *, centred: bool = False) -> Node:
    """Resize the last axes. Each output takes the input under its start, or under its centre."""
    _check_target(x, target)
    sizes = enumerate(target, x.ndim - len(target))
    places = {at: (2 * np.arange(n) + centred) * x.shape[at] // (2 * n) for at, n in sizes}
    return resize(x, places, linear=False)
