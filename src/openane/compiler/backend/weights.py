"""A convolution's weights as the cores take them, scaled to make good use of the accumulator.

Products are rounded to 2^-16, so each channel's weights and bias are multiplied by a power of two,
its gain, and the readout divides by it again. Compressed weights keep their codes, and the
readout takes each channel's whole scale.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from openane.compiler.ir.coding import Coding
from openane.compiler.ir.operations import Conv
from openane.isa.coefficients import INT8_PRODUCT_UNIT, INT8_WEIGHT_UNIT
from openane.isa.errors import InputError
from openane.isa.task import Element

_LOWEST_GAIN, _HIGHEST_GAIN = -15, 14
"""The inverse of a gain is a normal fp16 value."""
_WEIGHT_BITS, _BIAS_BITS = 15, 13
"""Weights stay below 2^15, and a bias leaves three quarters of the accumulator to the products."""
_SHARED_SPREAD = 2
"""Gains that differ by no more become one, which needs no scale in the stream."""
_SCALE_BITS = 8
"""The largest of the channels' scales is put below 2^8, far from fp16's subnormals."""
_SPARE_BITS, _MOST_SHORTFALL = 3, 12
"""How far above and below the wanted gain one that the form fixes may be."""


@dataclass(frozen=True)
class Weights:
    """`arrays` are for `pack_streams`, with a task that has these `fields`.

    Each channel's sum is multiplied by `factors`: its scale, if there are any, and `post_scale`.
    """

    arrays: dict[str, np.ndarray]
    factors: np.ndarray
    post_scale: float
    fields: dict[str, int] = field(default_factory=dict)

    def expanded(self) -> "Weights":
        """What a core expands the weights to, for a build that cannot do it."""
        arrays = dict(self.arrays)
        weights, zero = arrays["weights"], np.uint8(self.fields.get("kernel_zero", 0)).view(np.int8)
        if weights.dtype == np.float16 or self.fields.get("int8_mode"):
            return self
        if "palette" in arrays:
            values = arrays.pop("palette")[weights]
        else:
            scales = arrays.pop("block_scales", np.full((1, 1), INT8_WEIGHT_UNIT))
            quantised = weights.reshape(len(weights), scales.shape[1], -1) - np.float64(zero)
            values = quantised * scales[..., None] * (1 + 2.0**-30)  # a tie rounds away from zero
        arrays["weights"] = values.astype(np.float16).reshape(weights.shape)
        return replace(self, arrays=arrays, fields={})


def scaled_weights(conv: Conv) -> Weights:
    """In the compressed form of the convolution's coding if that can hold them, or else fp16."""
    return _coded(conv, conv.source is not None) or _plain(conv)


def lane_gains(conv: Conv) -> np.ndarray:
    """log2 of how much larger each channel's sum is than its result."""
    coded = _coded(conv, conv.input_zero is not None)
    return -np.log2(np.abs(coded.factors)) if coded else channel_gains(conv)


def _plain(conv: Conv) -> Weights:
    gains = channel_gains(conv)
    weights = np.ldexp(conv.weights, gains[:, None, None, None]).astype(np.float16)
    is_sparse = conv.coding is not None and conv.coding.form == "sparse"
    return _with_gains(conv, gains, {"weights": weights}, {"sparse": 1} if is_sparse else {})


def _with_gains(
    conv: Conv, gains: np.ndarray, arrays: dict[str, np.ndarray], fields: dict[str, int]
) -> Weights:
    factors = np.ldexp(1.0, -gains)
    if conv.bias.any():
        arrays["biases"] = np.ldexp(conv.bias, gains).astype(np.float16)
    if np.ptp(gains):
        arrays["scales"] = factors.astype(np.float16)
    return Weights(arrays, factors, 1.0 if np.ptp(gains) else float(factors[0]), fields)


def _coded(conv: Conv, reads_int8: bool) -> Weights | None:
    coding = conv.coding
    if coding is None or (codes := coding.codes(conv.weights)) is None:
        return None
    if coding.form == "palette":
        return _indexed(conv, coding, codes)
    arrays = {"weights": (codes ^ 0x80).view(np.int8)}
    fields = {"kernel_type": int(Element.INT8), "kernel_zero": coding.zero & 0xFF}
    scales = np.broadcast_to(coding.live_scales, (len(codes), coding.scales.shape[1]))
    if coding.form == "blockwise":
        gains = channel_gains(conv)
        limit = 2.0**_WEIGHT_BITS  # only a block of zeros can have a larger scale
        gained = np.ldexp(scales, gains[:, None])
        arrays["block_scales"] = np.clip(gained, -limit, limit).astype(np.float16)
        return _with_gains(conv, gains, arrays, fields)
    is_live = _is_live(conv)
    # Quantisers give a dead channel so tiny a scale that its bias would fill the accumulator.
    arrays["weights"][~is_live] = coding.zero
    scales = np.where(is_live[:, None], scales, np.abs(scales).max())
    if reads_int8 and conv.suits_int8_mode:
        factors = scales[:, 0] / INT8_PRODUCT_UNIT
        return _with_factors(conv, factors, arrays, fields | {"int8_mode": 1})
    factors = scales[:, 0] / INT8_WEIGHT_UNIT
    if conv.gains is not None:
        excess = (-_bits(np.abs(factors)) - conv.gains)[is_live]
        if ((excess >= _SPARE_BITS) | (excess < -_MOST_SHORTFALL)).any():
            return _indexed(conv, coding, codes)  # the same codes, with a gain that can be chosen
    return _with_factors(conv, factors, arrays, fields)


def _is_live(conv: Conv) -> np.ndarray:
    """Whether each channel's products can show beside its bias, which is stored as fp16."""
    sums = np.abs(conv.weights).sum(axis=(1, 2, 3))
    hidden = 0 if conv.input_zero is None else np.abs(conv.bias) * 2.0**-11 / 255
    return np.asarray(sums > hidden)


def _indexed(conv: Conv, coding: Coding, codes: np.ndarray) -> Weights | None:
    """All channels share the palette, and so one gain."""
    scales = np.broadcast_to(coding.live_scales[:, 0], len(codes))
    shifts = _bits(np.abs(scales)) - 1
    is_live = conv.weights.any(axis=(1, 2, 3))
    if conv.gains is None:
        unscaled = coding.levels.astype(np.float32)[codes].reshape(len(codes), -1)
        wanted = _natural_gains(unscaled) - conv.headroom
    else:
        wanted = conv.gains + shifts
    gain = min(
        wanted[is_live].min(initial=wanted.max()),
        shifts.max() + _HIGHEST_GAIN + _SCALE_BITS,
        _WEIGHT_BITS - int(_bits(np.abs(coding.levels).max())),
    )
    room = _BIAS_BITS - int(_bits(np.abs(conv.bias / scales).max()))
    gain = max(min(gain, room), gain - 2 * _SPARE_BITS)
    arrays = {"weights": codes, "palette": np.ldexp(coding.levels, gain).astype(np.float16)}
    fields = {"palette": 1, "palette_bits": 4 if len(coding.levels) <= 16 else 8}
    return _with_factors(conv, np.ldexp(scales, -gain), arrays, fields)


def _with_factors(
    conv: Conv, factors: np.ndarray, arrays: dict[str, np.ndarray], fields: dict[str, int]
) -> Weights | None:
    """None if the biases or the factors are beyond what the cores can hold."""
    largest, limit = np.abs(factors).max(), 2.0 ** (_BIAS_BITS + 1)
    # A dead channel's tiny bias can be huge beside its scale. It may lose what no other could show.
    biases, bits = np.clip(conv.bias / factors, -limit, limit), int(_bits(largest))
    loses_bias = np.abs(biases * factors - conv.bias).max() > largest * INT8_PRODUCT_UNIT
    if loses_bias or abs(bits) > _HIGHEST_GAIN + _SCALE_BITS:
        return None
    if conv.bias.any():
        arrays["biases"] = biases.astype(np.float16)
    if not np.ptp(factors) and _LOWEST_GAIN + 1 < bits <= _HIGHEST_GAIN:
        return Weights(arrays, factors, float(factors[0]), fields)
    post_scale = 2.0 ** max(bits - _SCALE_BITS, -_HIGHEST_GAIN)
    arrays["scales"] = (factors / post_scale).astype(np.float16)
    return Weights(arrays, factors, post_scale, fields)


def channel_gains(conv: Conv) -> np.ndarray:
    """Each output channel's gain, as an exponent of two."""
    rows = conv.weights.reshape(len(conv.weights), -1)
    peaks = np.abs(rows).max(axis=1)
    wanted = conv.gains
    if wanted is None:
        wanted = np.maximum(_natural_gains(rows) - conv.headroom, 0)
    room = np.minimum(_WEIGHT_BITS - _bits(peaks), _BIAS_BITS - _bits(np.abs(conv.bias)))
    if room.min() < _LOWEST_GAIN or not np.isfinite([peaks, conv.bias]).all():
        largest = np.abs([peaks, conv.bias]).max()
        raise InputError(f"a weight or bias of {largest:g}, once folded, is beyond fp16's range")
    gains = np.clip(np.minimum(wanted, room), _LOWEST_GAIN, _HIGHEST_GAIN)
    is_close = gains.max(where=peaks > 0, initial=_LOWEST_GAIN) - gains.min() <= _SHARED_SPREAD
    return np.full_like(gains, gains.min()) if is_close else gains


def _natural_gains(rows: np.ndarray) -> np.ndarray:
    """Knowing nothing of the inputs, let a sum grow to about their size, and no larger."""
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    return 1 - _bits(np.maximum(norms, np.abs(rows.sum(axis=1))))


def _bits(magnitudes: np.ndarray) -> np.ndarray:
    """The least e for which a magnitude is below 2^e."""
    return np.where(magnitudes > 0, np.frexp(magnitudes)[1], -99)
