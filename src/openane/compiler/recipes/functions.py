"""Functions that keep their relative accuracy, and division.

A table's error is absolute. So a function that passes through 0 is its argument times a table, and
one that decays goes through the exponential, for which the unit handles the exponent itself.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from openane.compiler.ir import curves
from openane.compiler.ir.curves import SAMPLE_INDEX, Curve, Function
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Divide
from openane.compiler.ops.arithmetic import absolute, activate, add, affine, clip, multiply, relu
from openane.isa.table_record import SEGMENTS, Sign
from openane.isa.table_record import Function as Mode
from openane.isa.tables import CENTRED, make_record

_ORIGINS = {Mode.FROM_ZERO: 0, Mode.CENTRED: SEGMENTS // 2, Mode.UP_TO_ZERO: SEGMENTS}
_SIGNED = Sign.RESTORE | Sign.USE_MAGNITUDE


def _over_x(name: str, function: Function, mode: Mode, r: int, ends: tuple[float, float]) -> Curve:
    """`function(x) / x` between the ends, for a function with the slope 1 at 0."""

    def quotient(x: np.ndarray) -> np.ndarray:
        x = np.clip(x, *ends)
        return np.where(x == 0, 1, function(x) / np.where(x == 0, 1, x))

    samples, beyond = (
        quotient(np.ldexp(SAMPLE_INDEX - _ORIGINS[mode], -r)),
        quotient(np.array(ends)),
    )
    record = make_record(samples, mode=mode, resolution=r, limits=ends, beyond=beyond.tolist())
    return Curve(name, quotient, record)


_EXPM1_RATIO = _over_x("expm1_ratio", np.expm1, Mode.UP_TO_ZERO, 2, (-8, 0))
_LOG1P_RATIO = _over_x("log1p_ratio", np.log1p, Mode.CENTRED, 4, (-0.5, 1))
_LN2 = math.log(2)
_BEYOND_AN_OCTAVE = Curve(
    "beyond_an_octave",
    lambda octaves: _LN2 * (octaves - np.clip(octaves, -1, 1)),
    make_record(0, mode=CENTRED, resolution=4, tails=(_LN2, _LN2, _LN2, -_LN2)),
)
_ODDS_UNIT = 2.0**-10
"""Odds are stored times this, so that they reach those of fp16's smallest value."""
_ODDS = Curve(
    "odds",
    lambda x: _ODDS_UNIT * np.exp(-x),
    make_record(
        _ODDS_UNIT * np.exp2(SAMPLE_INDEX / SEGMENTS),
        mode=Mode.EXP2,
        resolution=5,
        limits=(-15, 26),
        beyond=(0, math.inf),
    ),
    stretch=-1 / _LN2,
)
_SHARE = Curve(
    "share",
    lambda total: _ODDS_UNIT / total,
    make_record(
        _ODDS_UNIT / (0.5 + SAMPLE_INDEX / 64),
        mode=Mode.RECIPROCAL,
        resolution=6,
        limits=(0, math.inf),
        beyond=(1, 0),
    ),
)


def logarithm(x: Node, excess: Node | None = None) -> Node:
    """From 0.5 to 2 it is x - 1 times a table. `excess` is x - 1, if that is known more exactly."""
    near = clip(excess, -0.5, 1) if excess else activate(x, curves.ramp(low=0.5, high=2, offset=-1))
    far = activate(activate(x, curves.LOG2), _BEYOND_AN_OCTAVE)
    return add(_gated(_LOG1P_RATIO, near), far)


def _gated(gate: Curve, x: Node) -> Node:
    return multiply(x, activate(x, gate))


def _sigmoid(x: Node) -> Node:
    return activate(affine(activate(x, _ODDS), 1, _ODDS_UNIT), _SHARE)


def _softplus(x: Node) -> Node:
    decayed = activate(affine(absolute(x), -1 / _LN2), curves.EXP2)
    return add(relu(x), _gated(_LOG1P_RATIO, decayed))


FUNCTIONS: dict[Curve, Callable[[Node], Node]] = {
    curves.ELU: lambda x: _gated(_EXPM1_RATIO, clip(x, -8, math.inf)),
    curves.GELU: partial(_gated, curves.GELU_GATE),
    curves.GELU_TANH: partial(_gated, curves.GELU_TANH_GATE),
    curves.LOG: logarithm,
    curves.SIGMOID: _sigmoid,
    curves.SOFTPLUS: _softplus,
}
SINGLE_TABLES = {
    curves.GELU: replace(curves.GELU, is_compound=False),
    curves.GELU_TANH: replace(curves.GELU_TANH, is_compound=False),
    curves.SIGMOID: curves.SIGMOID_GATE,
}
"""For where an absolute error will do."""

_MANTISSA = 0.577
_INVERSE = replace(curves.RECIPROCAL, name="inverse")
"""Always the table, so that it sees the divisor rounded as the dividend is."""


def _evening(b: np.ndarray) -> np.ndarray:
    power = np.ldexp(_MANTISSA, np.frexp(b)[1] >> 1)
    return np.where(b == 0, 1, power / b)


_EVENING = Curve(
    "evening",
    _evening,
    make_record(
        _MANTISSA / (np.maximum(SAMPLE_INDEX, 8) / 16),
        mode=Mode.RSQRT | _SIGNED,
        resolution=4,
        limits=(0, math.inf),
        beyond=(2.0**15, 0),
    ),
)


def quotient(op: Divide, a: Node, b: Node) -> Node:
    """Both sides are first multiplied by what makes b a fixed mantissa times about its own root.

    No b then lacks a reciprocal in fp16. The mantissa is one near which the reciprocal's table is
    so good that x / x is exactly 1.
    """
    factor = activate(b, _EVENING)
    inverse = activate(multiply(b, factor), _INVERSE)
    scaled = affine(multiply(a, factor), min(op.scale, 1))
    return affine(multiply(scaled, inverse), max(op.scale, 1))
