"""A convolution's weights in fp16, scaled to make good use of the Q16.16 accumulator.

Products are rounded to 2^-16, so each channel's weights and bias are multiplied by a power of two,
its gain, and the readout divides by it again.
"""

from dataclasses import dataclass

import numpy as np

from openane.compiler.graph import Conv
from openane.isa.errors import InputError

_LOWEST_GAIN, _HIGHEST_GAIN = -15, 14
"""The inverse of a gain is a normal fp16 value."""
_WEIGHT_BITS, _BIAS_BITS = 15, 13
"""Weights stay below 2^15, and a bias leaves three quarters of the accumulator to the products."""
_SHARED_SPREAD = 2
"""Gains that differ by no more become one, which needs no scale in the stream."""


@dataclass(frozen=True)
class Weights:
    """float16 arrays. The sums are multiplied by `scales`, if present, and by `post_scale`."""

    weights: np.ndarray
    biases: np.ndarray | None
    scales: np.ndarray | None
    post_scale: float


def scaled_weights(conv: Conv) -> Weights:
    gains = channel_gains(conv)
    is_shared = not np.ptp(gains)
    return Weights(
        np.ldexp(conv.weights, gains[:, None, None, None]).astype(np.float16),
        np.ldexp(conv.bias, gains).astype(np.float16) if conv.bias.any() else None,
        None if is_shared else np.ldexp(1.0, -gains).astype(np.float16),
        2.0 ** -int(gains[0]) if is_shared else 1.0,
    )


def channel_gains(conv: Conv) -> np.ndarray:
    """Each output channel's gain, as an exponent of two."""
    rows = conv.weights.reshape(len(conv.weights), -1)
    peaks = np.abs(rows).max(axis=1)
    if conv.gains is None:
        # Knowing nothing of the inputs, let a sum grow to about their size, and no larger.
        norms = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
        wanted = np.maximum(1 - _bits(np.maximum(norms, np.abs(rows.sum(axis=1)))), 0)
    else:
        wanted = conv.gains
    room = np.minimum(_WEIGHT_BITS - _bits(peaks), _BIAS_BITS - _bits(np.abs(conv.bias)))
    if room.min() < _LOWEST_GAIN or not np.isfinite([peaks, conv.bias]).all():
        largest = np.abs([peaks, conv.bias]).max()
        raise InputError(f"a weight or bias of {largest:g}, once folded, is beyond fp16's range")
    gains = np.clip(np.minimum(wanted, room), _LOWEST_GAIN, _HIGHEST_GAIN)
    is_close = gains.max(where=peaks > 0, initial=_LOWEST_GAIN) - gains.min() <= _SHARED_SPREAD
    return np.full_like(gains, gains.min()) if is_close else gains


def _bits(magnitudes: np.ndarray) -> np.ndarray:
    """The least e for which a magnitude is below 2^e."""
    return np.where(magnitudes > 0, np.frexp(magnitudes)[1], -99)
