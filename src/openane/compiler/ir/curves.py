"""Functions of one value that the activation unit computes, each with its table."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from openane.compiler.errors import expect
from openane.isa.table_record import Function as Mode
from openane.isa.tables import CENTRED, SEGMENTS, fit_table, make_record

Function = Callable[[np.ndarray], np.ndarray]
SAMPLE_INDEX = np.arange(SEGMENTS + 1.0)


@dataclass(frozen=True, eq=False)
class Curve:
    """The table takes `stretch * x`, which lets its samples span any range, not only powers of 2.

    Without `given`, the table is fitted when it is first needed.
    """

    name: str
    function: Function = field(repr=False)
    given: np.ndarray | None = field(default=None, repr=False)
    stretch: float = 1.0
    is_compound: bool = False
    """No single table keeps its relative accuracy, so the pass `expand` makes steps of it."""
    rescaled: "Callable[[float], Curve] | None" = field(default=None, repr=False)
    """Gives the curve for an input and a result that are both times a factor."""
    clips: tuple[float, float] | None = None
    """Set if the curve only clips to this range."""

    @cached_property
    def record(self) -> np.ndarray:
        if self.given is not None:
            return self.given
        return fit_table(lambda x: self.function(x / self.stretch)).record


def ramp(
    *,
    negative_slope: float = 1.0,
    low: float = -math.inf,
    high: float = math.inf,
    offset: float = 0.0,
) -> Curve:
    """`offset` plus x clipped to a range, with another slope below 0. The table is exact."""
    expect(not np.isnan([negative_slope, low, high, offset]).any(), "a constant is not a number")

    def line(x: np.ndarray) -> np.ndarray:
        return np.where(x < 0, negative_slope * x, x) + offset

    def rescaled(factor: float) -> Curve:
        ends = {"low": factor * low, "high": factor * high}
        return ramp(negative_slope=negative_slope, offset=factor * offset, **ends)

    resolution, ends = 8, np.clip([low, high], -1e30, 1e30)
    record = make_record(
        line(np.ldexp(SAMPLE_INDEX - SEGMENTS // 2, -resolution)),
        mode=CENTRED,
        resolution=resolution,
        limits=(low, high),
        beyond=line(ends).tolist(),
        tails=(negative_slope, offset, 1, offset),
    )
    clips = (low, high) if (negative_slope, offset) == (1, 0) else None
    return Curve(
        "ramp", lambda x: line(np.clip(x, low, high)), record, clips=clips, rescaled=rescaled
    )


def step(negative: float, zero: float, positive: float) -> Curve:
    return threshold(0, negative, zero, positive)


def threshold(level: float, below: float, at: float, above: float) -> Curve:
    """A step at an fp16 value, which may be an infinity."""
    half = np.float16(level)
    with np.errstate(over="ignore"):
        limits = [float(np.nextafter(half, np.float16(end))) for end in (-math.inf, math.inf)]
    beyond = (at if limits[0] == level else below, at if limits[1] == level else above)
    shape = {"limits": limits, "beyond": beyond, "tails": (0, at, 0, at)}
    record = make_record(at, mode=CENTRED, resolution=0, **shape)
    return Curve("step", lambda x: np.select([x < level, x > level], (below, above), at), record)


@cache
def _erf_grid() -> tuple[np.ndarray, list[float]]:
    grid = np.linspace(-5, 5, 40_001)
    return grid, [math.erf(x) for x in grid.tolist()]


def _erf(x: np.ndarray) -> np.ndarray:
    """numpy has no erf. Interpolating is good to 1e-8."""
    return np.interp(x, *_erf_grid(), left=-1, right=1)


def _gelu_tanh_gate(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def _by_exponent(
    name: str, function: Function, at: np.ndarray, mode: int, r: int, beyond: tuple[float, float]
) -> Curve:
    """A curve for which the unit handles the exponent itself, with Apple's mode word."""
    limits = (-25, 16) if name == "exp2" else (0, math.inf)
    record = make_record(function(at), mode=mode, resolution=r, limits=limits, beyond=beyond)
    return Curve(name, function, record)


RELU = Curve("relu", lambda x: np.maximum(x, 0), clips=(0, math.inf))
TANH = Curve("tanh", np.tanh, stretch=1.25)
ERF = Curve("erf", _erf, stretch=1.625)
SIGMOID_GATE = Curve("sigmoid_gate", lambda x: np.exp(-np.logaddexp(0, -x)), stretch=1.375)
"""A gate is multiplied by something larger, so its absolute error is what counts."""
GELU_GATE = Curve("gelu_gate", lambda x: (1 + _erf(x / math.sqrt(2))) / 2, stretch=1.125)
GELU_TANH_GATE = Curve("gelu_tanh_gate", _gelu_tanh_gate, stretch=1.125)

SIGMOID = Curve("sigmoid", SIGMOID_GATE.function, stretch=1.375, is_compound=True)
GELU = Curve("gelu", lambda x: x * GELU_GATE.function(x), is_compound=True)
GELU_TANH = Curve("gelu_tanh", lambda x: x * _gelu_tanh_gate(x), is_compound=True)
SOFTPLUS = Curve("softplus", lambda x: np.logaddexp(0, x), is_compound=True)
LOG = Curve("log", np.log, is_compound=True)
ELU = Curve("elu", lambda x: np.where(x < 0, np.expm1(x), x), is_compound=True)
FRACTION = Curve(
    "fraction",
    lambda x: np.modf(x)[0],
    make_record(0, mode=Mode.FRACTION, resolution=0, beyond=(0, 0)),
)

_ROOTS, _HALF_TO_ONE = np.maximum(SAMPLE_INDEX, 8) / 16, 0.5 + SAMPLE_INDEX / 64
EXP2 = _by_exponent("exp2", np.exp2, SAMPLE_INDEX / 32, 0x0A, 5, (0, math.inf))
LOG2 = _by_exponent("log2", np.log2, _HALF_TO_ONE, 0xC9, 6, (-math.inf, math.inf))
SQRT = _by_exponent("sqrt", np.sqrt, _ROOTS, 0xC5, 4, (0, math.inf))
RSQRT = _by_exponent("rsqrt", lambda x: 1 / np.sqrt(x), _ROOTS, 0xC6, 4, (math.inf, 0))
RECIPROCAL = _by_exponent("reciprocal", lambda x: 1 / x, _HALF_TO_ONE, 0x67, 6, (math.inf, 0))
