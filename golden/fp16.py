"""fp16 as the engine reads and writes it. Arrays of fp16 are given as uint16 bits."""

import numpy as np
from numpy.typing import ArrayLike

SIGN = 0x8000
MAGNITUDE = 0x7FFF
INFINITY = 0x7C00
SMALLEST_NORMAL = 2.0**-14

_ALL = np.arange(1 << 16)
_FIELD = _ALL >> 10 & 31
EXPONENTS = np.maximum(_FIELD, 1) - 15
"""For each bit pattern, e in its value m * 2^(e - 10). Subnormals have e = -14."""
VALUES = np.ldexp(
    np.where(_ALL & SIGN, -1.0, 1.0) * ((_ALL & 0x3FF) + 0x400 * (_FIELD > 0)), EXPONENTS - 10
)
"""The value of each bit pattern. Exponent field 31 is an ordinary exponent."""


def as_bits(bits: ArrayLike) -> np.ndarray:
    array = np.asarray(bits)
    return array.view(np.uint16) if array.dtype == np.float16 else array.astype("u2", copy=False)


def decode(bits: ArrayLike) -> np.ndarray:
    """The values, as float64."""
    return np.asarray(VALUES.take(as_bits(bits)))


def encode(values: ArrayLike) -> np.ndarray:
    """Round to nearest, ties away from zero. Too large is an infinity, and zero has no sign."""
    exact = np.asarray(values, np.float64)
    magnitude = np.abs(exact).ravel()
    bits = ((magnitude.view(np.int64) + (1 << 41)) >> 42) - ((1023 - 15) << 10)
    halves = (np.minimum(magnitude, SMALLEST_NORMAL) * 2.0**25).astype(np.int64)
    bits = np.where(magnitude < SMALLEST_NORMAL, (halves + 1) >> 1, np.minimum(bits, INFINITY))
    rounded = bits.astype(np.uint16).reshape(exact.shape)
    rounded |= ((exact < 0) & (rounded != 0)) * np.uint16(SIGN)
    return rounded


def is_infinite(bits: ArrayLike) -> np.ndarray:
    return np.asarray(as_bits(bits) & MAGNITUDE == INFINITY)
