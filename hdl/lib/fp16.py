"""fp16 as the engine reads and writes it: no NaN, no negative zero, ties away from zero."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from openane.hdl.lib.signals import named

ONE = 0x3C00
INFINITY = 0x7C00
LOWEST = 0xFFFF
STEPS_A_STAGE, LONG_STEP = 3, 128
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


def from_ordered(rank: Any) -> Value:
    return rank ^ Mux(rank[15], 0x8000, 0xFFFF)


def normalise(
    m: Module, name: str, magnitude: Any, *, p: Any = None, needed: int | None = None
) -> tuple[Signal, Signal]:
    """Shift left until the top bit is set. Returns the result and the distance.

    With a pipeline `p`, a stage ends after every third step and every long one. With `needed`, only
    that many leading bits are exact, and the rest just tell whether any was set.
    """
    steps: Any = Cat()
    for power in reversed(range((len(magnitude) - 1).bit_length())):
        distance, width = 1 << power, len(magnitude)
        magnitude = named(m, f"{name}_before{distance}", magnitude)
        is_clear = named(m, f"{name}_by{distance}", magnitude[width - distance :] == 0)
        magnitude = Mux(is_clear, magnitude.shift_left(distance)[:width], magnitude)
        steps = Cat(is_clear, steps)
        if needed and (spare := width - needed - distance + 1) > 1:
            whole = named(m, f"{name}_after{distance}", magnitude)
            magnitude = Cat(whole[:spare].any(), whole[spare:])
        if p and power and (len(steps) % STEPS_A_STAGE == 0 or distance >= LONG_STEP):
            magnitude, steps = p.cut(**{f"{name}_so_far": magnitude, f"{name}_steps": steps})
    return named(m, name, magnitude), named(m, f"{name}_shift", steps)


def pack(m: Module, negative: Any, top: Any, power: Any) -> Value:
    """Round to fp16 the value whose leading twelve bits are `top`, the first worth 2**power.

    Ties go away from zero, so lower bits never matter. `top` is normalised or 0.
    """
    power = named(m, "power", power)
    is_normal = named(m, "is_normal", power >= -14)
    lost = named(m, "lost", Mux(is_normal, 0, (-14 - power)[:4]))
    # The hidden bit, and a carry out of the fraction, add themselves to the exponent field.
    field = Mux(is_normal, (power + 14)[:5], 0)
    bits = named(m, "bits", (Cat(1, Const(0, 10), field) + (top >> lost))[1:16])
    magnitude = Mux(power > 15, INFINITY, bits)
    return Mux(~top[-1] | (power < -25), 0, Cat(magnitude, negative))
