"""Many lanes at once: `mac.accumulate(mac.product(...))` for whole matrices, but fast.

Where no partial sum can leave the accumulator's range, order does not matter and the products are
rounded by the processor's own floating-point adder. Other blocks go step by step.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from openane.golden import fp16, mac

CACHE_ELEMENTS = 1 << 17
"""Products worked on at a time, so that they stay in the processor's cache."""
BLOCK_ELEMENTS = 1 << 14
"""Accumulators worked on at a time."""
_ONE = 2.0**mac.FRACTION_BITS
_VALUES = fp16.VALUES.astype(np.float32)
# Zeros get a large exponent: their products need no dropping, and marking them would cost time.
_EXPONENTS = np.where(fp16.VALUES == 0, 16, fp16.EXPONENTS).astype(np.int8)


def matmul(a: np.ndarray, b: np.ndarray) -> mac.Sum:
    """For bits a[g, step, i] and b[g, step, j], the accumulators [g, i, j] after all steps."""
    if a.shape[2] > b.shape[2]:  # numpy is fastest with the long axis innermost
        return mac.Sum(*(part.transpose(0, 2, 1) for part in matmul(b, a)))
    shape = (len(a), a.shape[2], b.shape[2])
    total = mac.Sum(np.empty(shape, np.int64), np.zeros(shape, np.int8))
    left, right = _Operand(a), _Operand(b)
    safe = np.broadcast_to(_cannot_saturate(left, right), shape)
    is_narrow = bool((left.largest * right.largest).max() * _ONE < 1 << 21)
    for g, i, j in _blocks(shape):
        if safe[g, i, j].all():
            total.value[g, i, j] = _unordered(left, right, (g, i, j), is_narrow)
        else:
            total.value[g, i, j], total.overflow[g, i, j] = _ordered(a[g, :, i], b[g, :, j])
    return total


class _Operand:
    def __init__(self, bits: np.ndarray) -> None:
        self.values = _VALUES.take(bits)
        self.exponents = _EXPONENTS.take(bits)
        self.largest = np.abs(self.values).max(axis=2)


def _cannot_saturate(a: _Operand, b: _Operand) -> np.ndarray:
    """Bound every partial sum. The margin covers float32 and each product's rounding."""
    steps, magnitudes = a.values.shape[1], np.abs(a.values)
    limit = (mac.HIGHEST - steps) / _ONE * max(0.0, 1 - (steps + 2) * 2.0**-23)
    # The loose bound nearly always does, and leaves BLAS's threads, which spin when idle, asleep.
    safe = np.einsum("gsi,gs->gi", magnitudes, b.largest)[..., None] < limit
    return np.asarray(
        safe if safe.all() else magnitudes.transpose(0, 2, 1) @ np.abs(b.values) < limit
    )


def _blocks(shape: tuple[int, int, int]) -> Iterator[tuple[slice, ...]]:
    room, axes = BLOCK_ELEMENTS, []
    for size in reversed(shape):
        pieces = -(-size // room)
        length = -(-size // pieces)
        axes.append([slice(start, start + length) for start in range(0, size, length)])
        room = max(1, room // length)
    return product(*reversed(axes))


def _ordered(a: np.ndarray, b: np.ndarray) -> mac.Sum:
    a, b = a.transpose(1, 0, 2)[..., None], b.transpose(1, 0, 2)[:, :, None]
    chunk = max(1, CACHE_ELEMENTS // (a[0].size * b.shape[3]))
    total = None
    for first in range(0, len(a), chunk):
        total = mac.accumulate(mac.product(a[first:][:chunk], b[first:][:chunk]), total)
    assert total is not None
    return total


def _unordered(a: _Operand, b: _Operand, block: tuple[slice, ...], is_narrow: bool) -> np.ndarray:
    """Sum rounded products.

    Adding 1.5 * 2^(significand bits) rounds a product to an integer, which then sits in the low
    bits of the float. That would send ties to even, so `a` is first made one unit in the last place
    larger: too little to change anything but a tie, which now goes away from zero.
    """
    real: Any = np.float32 if is_narrow else np.float64
    integer: Any = np.int32 if is_narrow else np.int64
    magic = real(1.5 * 2.0 ** np.finfo(real).nmant)
    g, i, j = block
    left = a.values[g, :, i].transpose(1, 0, 2)[..., None].astype(real) * real(_ONE)
    left.view(integer)[...] += left != 0
    right = b.values[g, :, j].transpose(1, 0, 2)[:, :, None].astype(real, copy=False)
    least = mac.SMALLEST_EXPONENT - a.exponents[g, :, i].transpose(1, 0, 2)[..., None]
    exponents = b.exponents[g, :, j].transpose(1, 0, 2)[:, :, None]

    steps, shape = len(left), (*left.shape[1:3], right.shape[3])
    total = np.zeros(shape, integer)
    chunk = min(steps, max(1, CACHE_ELEMENTS // total.size))
    all_products, all_dropped = np.empty((chunk, *shape), real), np.empty((chunk, *shape), bool)
    for first in range(0, steps, chunk):
        now = slice(first, first + chunk)
        products, dropped = all_products[: steps - first], all_dropped[: steps - first]
        np.multiply(left[now], right[now], out=products)
        np.less(exponents[now], least[now], out=dropped)
        np.copyto(products, 0, where=dropped)
        products += magic
        total += np.add.reduce(products.view(integer), axis=0, dtype=integer)
    return total - np.array([steps], integer) * magic.view(integer)  # both wrap around alike
