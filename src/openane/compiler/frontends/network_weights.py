"""The weights of Core ML's NeuralNetwork format: their values, and their compressed forms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from openane.compiler.errors import expect
from openane.compiler.ir.coding import Coding, palette_codings


def read_weights(stored: Any, *shape: int, channel_axis: int = 0) -> np.ndarray:
    """float32, float16, or indices of a few bits into a table or onto a line. A size may be -1."""
    if stored.floatValue:
        return _shaped(np.array(stored.floatValue, np.float32), shape)
    if stored.float16Value:
        expect(len(stored.float16Value) % 2 == 0, "its float16 weights end in half a value")
        return _shaped(np.frombuffer(stored.float16Value, "<f2").astype(np.float32), shape)
    coding, codes = stored.quantization, _shaped(_codes(stored, shape), shape)
    if coding.HasField("lookupTableQuantization"):
        table = np.array(coding.lookupTableQuantization.floatValue, np.float32)
        expect(0 <= codes.min() <= codes.max() < len(table), "a weight is not in its table")
        return np.asarray(table[codes])
    line = coding.linearQuantization
    scale, bias = (np.array(x or [0], np.float32) for x in (line.scale, line.bias))
    channels = {1, *codes.shape[channel_axis : channel_axis + 1]}
    expect({len(scale), len(bias)} <= channels, "its weights need one scale, or one a channel")
    along = [-1 if axis == channel_axis else 1 for axis in range(len(shape))]
    return np.asarray(codes * scale.reshape(along) + bias.reshape(along))


def _codes(stored: Any, shape: Sequence[int]) -> np.ndarray:
    if stored.int8RawValue:
        return np.frombuffer(stored.int8RawValue, np.int8)
    expect(stored.rawValue, "its weights are missing")
    width = stored.quantization.numberOfBits
    bits = np.unpackbits(np.frombuffer(stored.rawValue, np.uint8))
    expect(1 <= width <= 8, f"its weights cannot have {width} bits")
    count = len(bits) // width
    count = count if -1 in shape else min(count, math.prod(shape))
    return np.packbits(bits[: count * width].reshape(count, width), axis=1).ravel() >> 8 - width


def _shaped(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    sizes = [len(values) if size == -1 else size for size in shape]
    fits = math.prod(sizes) == len(values) and min(sizes, default=1) > 0
    expect(fits, f"its {len(values)} weights do not have the shape {tuple(shape)}")
    return values.reshape(sizes)


def weight_codings(layer: Any, kind: str) -> list[Coding]:
    """The compressed forms that a layer's weights may have."""
    stored = getattr(getattr(layer, kind), "weights", None)
    if stored is None or not hasattr(stored, "quantization") or not stored.HasField("quantization"):
        return []
    coding = stored.quantization
    if coding.HasField("lookupTableQuantization"):
        return palette_codings(coding.lookupTableQuantization.floatValue)
    line = coding.linearQuantization
    scales, biases = (np.array(x or [0], np.float32) for x in (line.scale, line.bias))
    if stored.int8RawValue:
        return [Coding("int8", scales.astype(np.float64)[:, None])]
    found = [Coding("int8", scales.astype(np.float64)[:, None], zero) for zero in (0, -1)]
    if len(scales) == len(biases) == 1:
        steps = np.arange(1 << min(coding.numberOfBits, 8), dtype=np.uint8)
        found = palette_codings(steps * scales + biases) + found
    return found
