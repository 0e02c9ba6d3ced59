"""Where an input lies along an activation table, and the line that gives its result there."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Value

from openane.hdl.lib import fp16
from openane.hdl.lib.bits import select
from openane.hdl.lib.floats import Float
from openane.hdl.lib.signals import named
from openane.hdl.neural.table import TableWires
from openane.isa.table_record import RESOLUTION_BITS, SEGMENTS, Function

UNIT_BITS = RESOLUTION_BITS + 1
LARGEST_POWER = 63
"""Times 2 to this power every value that the table can give is infinite, so exp2 stops here."""


class Place(NamedTuple):
    """How far along the table an input lies: `whole` samples, and `fraction` times 2**unit."""

    whole: Any
    fraction: Any
    unit: Any


class Line(NamedTuple):
    """The result is (to - start) * t + intercept. All but t are fp16."""

    to: Any
    start: Any
    intercept: Any


def measure(record: TableWires, a: Float) -> dict[str, Value]:
    """The distance along the table, as `count` times 2**unit samples."""
    is_root, is_binade = (
        record.is_for(Function.SQRT, Function.RSQRT),
        record.is_for(Function.RECIPROCAL, Function.LOG2),
    )
    # A root's samples cover two binades, those of the reciprocal and the logarithm one.
    splits = record.is_for(Function.FRACTION, Function.INTEGER)
    resolution = Mux(record.is_for(Function.EXP2), 5, Mux(splits, 0, record.samples_log2()))
    scaled = a.exponent - 10 + resolution
    unit = Mux(is_root, -6 - a.exponent[0], Mux(is_binade, -5, scaled))[:UNIT_BITS].as_signed()
    return {"count": Cat(a.significand[:10], a.significand[10] & ~is_binade), "unit": unit}


def locate(m: Module, count: Any, unit: Any) -> Place:
    places = named(m, "places", Mux(unit > 5, 0, Mux(unit < -11, 16, (5 - unit)[:5]))[:5])
    below_point = ~(Const(0xFFFF, 16) << places)[5:16]
    return Place(count.shift_left(5) >> places, count & below_point, unit)


def segment_of(m: Module, record: TableWires, a: Float, place: Place) -> tuple[Line, Float]:
    """The line that the input lies on, and the distance along it, which is not normalised."""
    is_centred = record.is_for(Function.CENTRED)
    ends_at_zero = record.is_for(Function.EXP2, Function.UP_TO_ZERO)
    has_tails = record.is_for(Function.FROM_ZERO, Function.CENTRED, Function.UP_TO_ZERO)
    is_on_far_side = a.negative ^ record.is_for(Function.UP_TO_ZERO)
    past_samples = Mux(is_centred, place.whole[4:].any(), place.whole[5:].any() | is_on_far_side)
    in_tail = named(m, "in_tail", has_tails & past_samples)
    walks_down = named(m, "walks_down", a.negative & (is_centred | ends_at_zero))
    steps = place.whole[:5]
    segment = Mux(is_centred, Cat(steps[:4], 1), steps) ^ Mux(walks_down, SEGMENTS - 1, 0)
    segment = named(m, "segment", segment)
    left = select(m, "left", segment, record.samples[:-1])
    right = select(m, "right", segment, record.samples[1:])
    near, far = named(m, "near", Mux(walks_down, right, left)), Mux(walks_down, left, right)
    line = Line(
        to=Mux(in_tail, Mux(a.negative, record.low_slope, record.high_slope), far),
        start=Mux(in_tail, 0, near),
        intercept=Mux(in_tail, Mux(a.negative, record.low_intercept, record.high_intercept), near),
    )
    exponent = Mux(in_tail, a.exponent, place.unit + 10)[:UNIT_BITS].as_signed()
    # The fractional and the integer part are distances along the line y = x.
    splits = named(m, "splits", record.is_for(Function.FRACTION, Function.INTEGER))
    line = Line(*(Mux(splits, *both) for both in zip(Line(fp16.ONE, 0, 0), line, strict=True)))
    part = place.fraction ^ Mux(record.is_for(Function.INTEGER), a.significand, 0)
    return line, Float((in_tail | splits) & a.negative, exponent, Mux(in_tail, a.significand, part))


def restoration(m: Module, record: TableWires, a: Float, place: Place) -> tuple[Value, Value]:
    """The power of two to multiply by, and the integer to add, that undo the range reduction."""
    k = named(m, "k", (a.exponent + 1)[:6].as_signed())
    whole = place.whole[5:]
    n = named(m, "n", Mux(whole > LARGEST_POWER, LARGEST_POWER, whole[:6]))
    powers = {
        Function.SQRT: k >> 1,
        Function.RSQRT: -(k >> 1),
        Function.RECIPROCAL: -k,
        Function.EXP2: Mux(a.negative, -n - 1, n),
    }
    power: Any = Const(0)
    for function, value in powers.items():
        power = Mux(record.is_for(function), value, power)
    return power[:8].as_signed(), Mux(record.is_for(Function.LOG2), k, 0)
