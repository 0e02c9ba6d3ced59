"""Floating-point arithmetic with an exponent wide enough never to overflow or go subnormal."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib import data

from openane.hdl.lib import fp16
from openane.hdl.lib.bits import first_set
from openane.hdl.lib.pipeline import Pipeline, Settling
from openane.hdl.lib.signals import named

EXPONENT_BITS = 10
GUARD_BITS = 3
FP32_UNIT_EXPONENT = 150


class Float(NamedTuple):
    """The significand's top bit is worth 2**exponent, and is set unless the value is zero."""

    negative: Any
    exponent: Any
    significand: Any

    def negated(self, condition: Any = 1) -> "Float":
        return self._replace(negative=self.negative ^ condition)

    def zeroed(self, condition: Any) -> "Float":
        return self._replace(significand=Mux(condition, 0, self.significand))

    def bits(self) -> Value:
        """The value packed as `Format.layout`."""
        return Cat(self)


def choose(condition: Any, a: Float, b: Float) -> Float:
    return Float(*(Mux(condition, x, y) for x, y in zip(a, b, strict=True)))


def from_struct(view: Any) -> Float:
    return Float(view.negative, view.exponent, view.significand)


def outweighs(a: Float, b: Float) -> Value:
    """Whether |a| >= |b|."""
    keys = [Cat(each.significand, each.exponent).as_signed() for each in (a, b)]
    return ~b.significand[-1] | (a.significand[-1] & (keys[0] >= keys[1]))


def exceeds(a: Float, b: Float) -> Value:
    """Whether a > b. If they are equal it may say either."""
    return Mux(outweighs(a, b), ~a.negative, b.negative)


def to_fp16(m: Module, value: Float) -> Value:
    top = Cat(Const(0, 1), value.significand)[-12:]
    return fp16.pack(m, value.negative, top, value.exponent)


def fp32_parts(bits: Any) -> tuple[Value, Value, Value]:
    """The sign, an integer and the log2 of its unit. Exponent field 255 is an ordinary one."""
    field = bits[23:31]
    return bits[31], Cat(bits[:23], field != 0), (field | (field == 0)) - FP32_UNIT_EXPONENT


def _exponent(value: Any) -> Value:
    return (value + Const(0, EXPONENT_BITS).as_signed())[:EXPONENT_BITS].as_signed()


@dataclass(frozen=True)
class Format:
    """`precision` significant bits. Results round to nearest, with ties to even or away."""

    precision: int
    ties_to_even: bool

    @property
    def layout(self) -> data.StructLayout:
        exponent = _exponent(Const(0)).shape()
        return data.StructLayout(
            {"negative": 1, "exponent": exponent, "significand": self.precision}
        )

    @property
    def one(self) -> Float:
        top_bit = Const(1 << self.precision - 1, self.precision)
        return Float(Const(0, 1), _exponent(Const(0)), top_bit)

    def from_fp16(self, m: Module, name: str, bits: Any) -> Float:
        unit = fp16.exponent(bits) - fp16.UNIT_EXPONENT
        return self.from_integer(m, name, fp16.sign(bits), fp16.significand(bits), unit)

    def from_integer(self, m: Module, name: str, negative: Any, integer: Any, unit: Any) -> Float:
        """A short `integer` times 2**unit, rounded."""
        shift = named(m, f"{name}_shift", first_set(integer, from_top=True))
        normal = named(m, name, (integer << shift)[: len(integer)])
        return self.round(m, name, negative, len(integer) - 1 - shift + unit, normal)

    def from_long_integer(
        self, p: Pipeline | Settling, name: str, negative: Any, integer: Any, unit: Any
    ) -> Float:
        """`from_integer` over as many stages as the length of `integer` needs."""
        negative, unit = p.keep(f"{name}_sign", negative), p.keep(f"{name}_unit", unit)
        normal, shift = fp16.normalise(p.m, name, integer, p=p, needed=self.precision + 1)
        return self.round(p.m, name, negative(), len(integer) - 1 - shift + unit(), normal)

    def add(self, p: Pipeline, name: str, a: Float, b: Float) -> Float:
        """a + b. This takes four stages."""
        m, width = p.m, self.precision + GUARD_BITS
        a_leads = named(m, f"{name}_a_leads", outweighs(a, b))
        gap = Mux(a_leads, a.exponent - b.exponent, b.exponent - a.exponent)[:EXPONENT_BITS]
        ordered = {
            "big": choose(a_leads, a, b),
            "small": Mux(a_leads, b.significand, a.significand),
            "gap": gap,
            "differ": a.negative ^ b.negative,
        }
        big, small, gap, differ = p.cut(**{f"{name}_{k}": v for k, v in ordered.items()})

        places, is_far = gap[: width.bit_length()], gap[width.bit_length() :].any()
        small = small.shift_left(GUARD_BITS)
        # The lowest bit is sticky: it remembers whether anything was shifted out.
        lost = small & ~(Const((1 << width) - 1, width) << places)[:width]
        aligned = named(m, f"{name}_aligned", Mux(is_far, small[-1], small >> places | lost.any()))
        base = big.significand.shift_left(GUARD_BITS)
        total = Mux(differ, base - aligned, base + aligned)[: width + 1]
        (exact,) = p.cut(**{f"{name}_exact": big._replace(significand=total)})

        unit = exact.exponent - (width - 1)
        result = self.from_long_integer(p, name, exact.negative, exact.significand, unit)
        return p.cut(**{name: result})[0]

    def multiply(self, p: Pipeline, name: str, a: Float, b: Float) -> Float:
        """a * b. This takes two stages."""
        exponent = _exponent(a.exponent + b.exponent)
        product = Float(a.negative ^ b.negative, exponent, a.significand * b.significand)
        (exact,) = p.cut(**{f"{name}_exact": product})

        carries = exact.significand[-1]
        normal = Mux(carries, exact.significand, exact.significand.shift_left(1)[:-1])
        normal = named(p.m, f"{name}_normal", normal)
        result = self.round(p.m, name, exact.negative, exact.exponent + carries, normal)
        return p.cut(**{name: result})[0]

    def round(self, m: Module, name: str, negative: Any, exponent: Any, normal: Any) -> Float:
        """`normal` is 0, or has its top bit set, which is worth 2**exponent."""
        spare = len(normal) - self.precision
        if spare <= 0:
            return Float(negative, _exponent(exponent), normal.shift_left(-spare))
        kept, goes_up = normal[spare:], normal[spare - 1]
        if self.ties_to_even:
            goes_up &= kept[0] | normal[: spare - 1].any()
        grown = named(m, f"{name}_rounded", kept + goes_up)
        significand = Cat(grown[:-2], grown[-2] | grown[-1])
        return Float(negative, _exponent(exponent + grown[-1]), significand)


HALF = Format(precision=11, ties_to_even=False)
"""fp16's precision and rounding, in which tables and the accumulator bias work."""
