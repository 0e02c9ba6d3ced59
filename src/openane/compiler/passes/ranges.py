"""How large each tensor and each accumulator gets on the sample inputs."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from openane.compiler.ir import curves
from openane.compiler.ir.constants import FAR_MEAN, rounded
from openane.compiler.ir.evaluate import convolve, evaluate
from openane.compiler.ir.graph import Graph, Node
from openane.compiler.ir.operations import (
    Activation,
    Compare,
    Constant,
    Conv,
    MatMul,
    Normalize,
    Operation,
    Shape,
)
from openane.compiler.samples import Samples

BINADES, BIAS = 256, 126
"""float32's exponent field. A magnitude with the field f is below 2^(f - BIAS)."""
_COUNTED_ELEMENTS = 1 << 14
_FAINT_GATE = 0.1


@dataclass
class Range:
    peak: float = 0.0
    """The largest finite magnitude of the tensor."""
    binades: np.ndarray = field(default_factory=lambda: np.zeros(BINADES, int))
    """How many values have each exponent field. Of a large tensor, only some are counted."""
    reach: np.ndarray = field(default_factory=lambda: np.zeros(()))
    """A bound on every partial sum of a product; for a convolution, one for each channel."""
    typical: float = 0.0
    """The largest root mean square, over the samples, of a product's finished sums."""
    quiet: float = math.inf
    """That of the sums at one position, for the lower quartile of the quietest sample's."""
    left_peak: float = 0.0
    """The peak of a product's first source."""
    careful: Operation | None = None
    """The form of the operation that these values need, if its usual one will not do."""


@np.errstate(all="ignore")
def measure(graph: Graph, samples: Samples) -> dict[Node, Range]:
    ranges: dict[Node, Range] = defaultdict(Range)
    for sample in samples:
        arriving = {
            name: np.where(np.isinf(rounded(x)), rounded(x), x) for name, x in sample.items()
        }
        for node, sources, value in evaluate(graph, arriving):
            found, peak = ranges[node], _peak(value)
            found.peak = max(found.peak, float(peak))
            found.binades += _binades(value, peak)
            found.careful = found.careful or _careful(node, sources, value)
            if isinstance(node.op, Conv | MatMul):
                sums, reach = _sums(node.op, sources, node.shape)
                along = 1 if isinstance(node.op, Conv) else 2
                powers = np.square(sums, dtype=np.float64).mean(along)
                powers = powers[np.isfinite(powers)]
                found.left_peak = ranges[node.inputs[0]].peak
                found.reach = np.maximum(found.reach, reach)
                if powers.any():
                    found.typical = max(found.typical, math.sqrt(powers.mean()))
                    quartile = np.quantile(powers[powers > 0], 0.25, method="lower")
                    found.quiet = min(found.quiet, math.sqrt(quartile))
    return ranges


def _binades(values: np.ndarray, peak: np.ndarray) -> np.ndarray:
    flat = values.ravel()
    if flat.size > _COUNTED_ELEMENTS:
        flat = flat[np.random.default_rng(0).integers(flat.size, size=_COUNTED_ELEMENTS)]
    counted = np.append(flat, np.array([peak, np.inf if np.isinf(values).any() else 0], np.float32))
    return np.bincount(counted.view(np.int32) >> 23 & BINADES - 1, minlength=BINADES)


def _careful(node: Node, sources: list[np.ndarray], value: np.ndarray) -> Operation | None:
    match op := node.op:
        case Activation(curves.SIGMOID) if np.square(value).mean() < _FAINT_GATE**2:
            return replace(op, is_precise=True)
        case Normalize(centres=True, recentres=False):
            spread = np.sqrt(sources[0].var(op.axes) + op.epsilon)
            if (np.abs(sources[0].mean(op.axes)) > FAR_MEAN * spread).any():
                return replace(op, recentres=True)
        case Compare() if isinstance(node.inputs[1].op, Constant):
            if ((sources[0] == sources[1]) & (rounded(sources[1]) != sources[1])).any():
                return replace(op, meets_constant=True)
    return None


def _sums(
    op: Conv | MatMul, sources: list[np.ndarray], shape: Shape
) -> tuple[np.ndarray, np.ndarray]:
    """In any order, a partial sum lies between the sums of the negative and the positive terms."""
    if isinstance(op, MatMul):
        a, b = sources
        sums = a @ b
        return sums, _peak(np.abs(a) @ np.abs(b) + np.abs(sums)) / 2
    (x,), bias = sources, op.bias[:, None, None]
    sums = convolve(op, x, shape) + bias
    magnitudes = convolve(replace(op, weights=np.abs(op.weights)), np.abs(x), shape) + np.abs(bias)
    return sums, _peak(magnitudes + np.abs(sums), (0, 2, 3)) / 2


def _peak(values: np.ndarray, axes: tuple[int, ...] | None = None) -> np.ndarray:
    return np.asarray(np.abs(values).max(axes, initial=0, where=np.isfinite(values)), np.float64)
