"""The activation unit: identity, ReLU and the 33-sample table. The rule is in docs/arithmetic.md."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from openane.golden import fp16
from openane.isa.task import Nonlinear

SEGMENTS = 32
POSITION_BITS = 10
"""Fraction bits of the position between two samples."""

# Halfwords of a record
LOWEST, HIGHEST, BELOW, ABOVE, SAMPLES = 0, 1, 2, 3, 4
LOW_TAIL, HIGH_TAIL, RESOLUTION, MODE = 37, 39, 41, 42
# The mode word: a function in bits 3:0, and what happens to a negative input
CENTRED, SQRT, RSQRT, RECIPROCAL, LOG2, EXP2 = 0x1, 0x5, 0x6, 0x7, 0x9, 0xA
RESTORE_SIGN, USE_MAGNITUDE, ZERO_IF_NEGATIVE = 0x20, 0x40, 0x80


def activate(x: ArrayLike, mode: int, record: ArrayLike | None = None) -> np.ndarray:
    """Apply a `Nonlinear` mode to fp16 bits. `record` is a table's halfwords, 43 or more."""
    return np.asarray(_all_results(mode, record).take(fp16.as_bits(x)))


def _all_results(mode: int, record: ArrayLike | None) -> np.ndarray:
    if mode != Nonlinear.TABLE:
        return _plain(mode == Nonlinear.RELU)
    if record is None:
        raise TypeError("the table mode needs a record")
    return _tabulate(fp16.as_bits(record)[: MODE + 1].tobytes())


@lru_cache(maxsize=2)
def _plain(relu: bool) -> np.ndarray:
    return fp16.encode(np.maximum(fp16.VALUES, 0) if relu else fp16.VALUES)


@lru_cache(maxsize=64)
def _tabulate(record: bytes) -> np.ndarray:
    return lookup(np.arange(1 << 16), np.frombuffer(record, np.uint16))


def lookup(bits: ArrayLike, record: np.ndarray) -> np.ndarray:
    """The table's result for each input. Nothing before the last step rounds in float64."""
    entries, mode = fp16.decode(record), int(record[MODE])
    signed = fp16.decode(_plain(False)[fp16.as_bits(bits)])
    x = np.abs(signed) if mode & USE_MAGNITUDE else signed
    y = _curve(x, entries, mode & 0xF, (int(record[RESOLUTION]) + 16) % 32 - 16)
    y = np.where(x >= entries[HIGHEST], entries[ABOVE], y)
    y = np.where(x <= entries[LOWEST], entries[BELOW], y)
    if mode & RESTORE_SIGN:
        y = np.where(signed < 0, -y, y)
    if mode & ZERO_IF_NEGATIVE:
        y = np.where(signed < 0, 0, y)
    return fp16.encode(y)


def _curve(x: np.ndarray, entries: np.ndarray, function: int, resolution: int) -> np.ndarray:
    samples = entries[SAMPLES : SAMPLES + SEGMENTS + 1]
    if function == EXP2:
        whole, position = np.divmod(_quantize(SEGMENTS * x), SEGMENTS)
        return np.ldexp(_interpolate(samples, position), np.clip(whole, -64, 64).astype(int))
    if function in (SQRT, RSQRT, RECIPROCAL, LOG2):
        m, k = np.frexp(np.abs(x))
        if function == LOG2:
            y = _interpolate(samples, 64 * m - 32) + k
        elif function == RECIPROCAL:
            y = np.ldexp(_interpolate(samples, 64 * m - 32), -k)
        else:
            y = _interpolate(samples, np.ldexp(16 * m, k & 1))
            y = np.ldexp(y, k >> 1 if function == SQRT else -(k >> 1))
        return np.where(x == 0, entries[BELOW], y)

    position = _quantize(np.ldexp(x, resolution)) + (SEGMENTS // 2 if function == CENTRED else 0)
    y = _interpolate(samples, position)
    y = np.where(position < 0, entries[LOW_TAIL] * x + entries[LOW_TAIL + 1], y)
    return np.where(position >= SEGMENTS, entries[HIGH_TAIL] * x + entries[HIGH_TAIL + 1], y)


def _quantize(position: np.ndarray) -> np.ndarray:
    return np.ldexp(np.floor(np.ldexp(position, POSITION_BITS) + 0.5), -POSITION_BITS)


def _interpolate(samples: np.ndarray, position: np.ndarray) -> np.ndarray:
    index = np.clip(position, 0, SEGMENTS - 1).astype(int)
    return samples[index] + (samples[index + 1] - samples[index]) * (position - index)
