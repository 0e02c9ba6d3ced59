"""One MAC lane: the rounded product, the saturating Q16.16 accumulator and its readout."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from openane.golden import fp16
from openane.isa.task import FP16_ONE

FRACTION_BITS = 16
LOWEST, HIGHEST = -(1 << 31), (1 << 31) - 1
SMALLEST_EXPONENT = -16
"""A product is dropped if its operands' exponents add up to less."""


class Sum(NamedTuple):
    """Accumulators: `value` in units of 2^-16, and `overflow` as 0, +1 or -1.

    A saturated accumulator holds the end of the range that it left by.
    """

    value: np.ndarray
    overflow: np.ndarray


def product(x: ArrayLike, w: ArrayLike) -> np.ndarray:
    """x * w as int64 multiples of 2^-16, rounded with ties away from zero."""
    x, w = fp16.as_bits(x), fp16.as_bits(w)
    exact = fp16.decode(x) * fp16.decode(w) * 2.0**FRACTION_BITS
    kept = fp16.EXPONENTS[x] + fp16.EXPONENTS[w] >= SMALLEST_EXPONENT
    return np.asarray((exact + np.copysign(0.5, exact)).astype(np.int64) * kept)


def accumulate(products: ArrayLike, start: Sum | None = None) -> Sum:
    """Add up products along axis 0, in order. The first step out of range decides the sign."""
    # Clipping keeps long sums within int64; a step this large leaves the range from anywhere.
    partial = np.cumsum(np.clip(np.asarray(products, np.int64), -(1 << 33), 1 << 33), axis=0)
    if start is not None:
        partial += start.value
    outside = (partial > HIGHEST).astype(np.int8) - (partial < LOWEST)
    first = np.argmax(outside != 0, axis=0, keepdims=True)
    overflow = np.take_along_axis(outside, first, axis=0)[0]
    if start is not None:
        overflow = np.where(start.overflow, start.overflow, overflow)
    value = np.where(overflow > 0, HIGHEST, np.where(overflow < 0, LOWEST, partial[-1]))
    return Sum(value, np.asarray(overflow))


def readout(
    total: Sum, scale: ArrayLike = FP16_ONE, post_scale: ArrayLike = FP16_ONE
) -> np.ndarray:
    """accumulator * scale * post_scale, rounded once to fp16. float64 holds all its 53 bits."""
    factor = _factor(scale, post_scale)
    values = total.value * (factor * 2.0**-FRACTION_BITS)
    if np.any(total.overflow):
        infinite = np.where(np.signbit(factor) != (total.overflow < 0), -np.inf, np.inf)
        values = np.where(total.overflow, infinite, values)
    return fp16.encode(values)


def bypass(
    x: ArrayLike, scale: ArrayLike = FP16_ONE, post_scale: ArrayLike = FP16_ONE
) -> np.ndarray:
    """The readout of an fp16 value that goes around the accumulator. Inf and NaN stay infinite."""
    values, factor = fp16.decode(x), _factor(scale, post_scale)
    is_infinite = fp16.as_bits(x) & fp16.MAGNITUDE >= fp16.INFINITY
    return fp16.encode(np.where(is_infinite, np.copysign(np.inf, values * factor), values * factor))


def _factor(*scales: ArrayLike) -> np.ndarray:
    """The scales' product. A NaN scale counts as positive, as the M1 was measured to do."""
    first, second = (
        fp16.decode(np.where(bits & fp16.MAGNITUDE > fp16.INFINITY, bits & fp16.MAGNITUDE, bits))
        for bits in map(fp16.as_bits, scales)
    )
    return np.asarray(first * second)
