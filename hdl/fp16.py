"""fp16 as the engine reads and writes it: no NaN, no negative zero, ties away from zero."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from openane.hdl.streams import named

ONE = 0x3C00
INFINITY = 0x7C00
LOWEST = 0xFFFF
UNIT_EXPONENT = 25
"""A value is `significand(x) * 2 ** (exponent(x) - UNIT_EXPONENT)`."""


def sign(x: Any) -> Value:
    return x[15]


def exponent(x: Any) -> Value:
    """The biased exponent, which is 1 for a subnormal. 31 is an ordinary exponent."""
    return x[10:15] | (x[10:15] == 0)


def significand(x: Any) -> Value:
    return Cat(x[:10], x[10:15] != 0)


def ordered(x: Any) -> Value:
    """An unsigned number that sorts as the value does, with -0 just below +0."""
    return x ^ Mux(x[15], 0xFFFF, 0x8000)


def normalise(m: Module, name: str, magnitude: Any) -> tuple[Signal, Signal]:
    """Shift left until the top bit is set. Returns the result and the distance."""
    width, steps = len(magnitude), []
    for power in reversed(range((width - 1).bit_length())):
        distance = 1 << power
        magnitude = named(m, f"{name}_before{distance}", magnitude)
        is_clear = named(m, f"{name}_by{distance}", magnitude[width - distance :] == 0)
        magnitude = Mux(is_clear, magnitude.shift_left(distance)[:width], magnitude)
        steps.append(is_clear)
    return named(m, name, magnitude), named(m, f"{name}_shift", Cat(reversed(steps)))


def pack(m: Module, negative: Any, top: Any, power: Any) -> Value:
    """Round to fp16 the value whose leading twelve bits are `top`, the first worth 2**power.

    Ties go away from zero, so lower bits never matter. `top` is normalised or 0.
    """
    biased = named(m, "biased", power + 15)
    lost = named(m, "lost", Mux(biased > 0, 0, Mux(biased < -11, 12, (1 - biased)[:4]))[:4])
    rounded = named(m, "rounded", ((top >> lost) + 1)[1:])
    # The hidden bit, and a carry out of the fraction, add themselves to the exponent field.
    field = Mux(biased > 0, (biased - 1)[:5], 0)
    bits = named(m, "bits", (Cat(Const(0, 10), field) + rounded)[:15])
    magnitude = Mux(biased > 30, INFINITY, bits)
    return Mux((top == 0) | ((biased <= 30) & (bits == 0)), 0, Cat(magnitude, negative))
