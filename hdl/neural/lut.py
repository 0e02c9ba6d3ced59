"""The activation unit: identity, ReLU, or a 33-sample piecewise-linear table."""

from typing import Any

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.emit.reuse import Reusable
from openane.hdl.lib import fp16
from openane.hdl.lib.floats import HALF, Float, to_fp16
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import named, without_reset
from openane.hdl.lib.streams import forward, has_room
from openane.hdl.neural.table import TableWires
from openane.hdl.neural.table_lines import Line, locate, measure, restoration, segment_of
from openane.isa.table_record import LOGARITHMIC, RECORD_HALFWORDS
from openane.isa.task import Nonlinear


class Lut(Reusable):
    """Apply the activation to one fp16 value a cycle.

    Identity and ReLU take one cycle. The table finds the input's segment, or one of the two
    straight tails, and evaluates its line with one subtraction, one multiplication and one
    addition, each rounded to 11 bits.

    Members
    -------
    mode
        A `Nonlinear` value. It may change only while the unit is empty.
    record
        The table, with halfword 0 in the lowest bits. It may change while `reading` is low, even
        with values still inside.
    reading
        A value is in the stages that read `record`.
    i, o
        Values in, and results out in the same order.
    """

    module_name = "activation"

    mode: In(shapes.field("nonlinear"))
    record: In(16 * RECORD_HALFWORDS)
    reading: Out(1)
    i: In(stream.Signature(16))
    o: Out(stream.Signature(16))

    def build(self, m: Module) -> None:
        x = self.i.payload
        cleaned, looking, found = (
            stream.Signature(16).create(path=(name,)) for name in ("cleaned", "looking", "found")
        )
        m.d.comb += self.i.ready.eq(has_room(cleaned))
        with m.If(self.i.ready):
            m.d.sync += cleaned.valid.eq(self.i.valid)
        without_reset(cleaned.payload)
        with m.If(self.i.ready & self.i.valid):
            is_zero = (x[:15] == 0) | (x[15] & (self.mode == Nonlinear.RELU))
            limited = Mux(x[10:15].all(), fp16.INFINITY, x[:15])
            m.d.sync += cleaned.payload.eq(Mux(is_zero, 0, Cat(limited, x[15])))

        m.d.comb += looking.payload.eq(cleaned.payload)
        with m.If(self.mode == Nonlinear.TABLE):
            m.d.comb += [looking.valid.eq(cleaned.valid), cleaned.ready.eq(looking.ready)]
            forward(m, found, self.o)
        with m.Else():
            forward(m, cleaned, self.o)
        self._table(Pipeline(m, looking, found), looking.payload)

    def _table(self, p: Pipeline, x: Any) -> None:
        m, record, occupied = p.m, TableWires(self.record), [p.valid]

        a = named(m, "a", Cat(x[:15], x[15] & ~record.uses_magnitude))
        is_logarithmic = record.is_for(*LOGARITHMIC)
        too_low, too_high = _rank(a) <= _rank(record.lowest), _rank(a) >= _rank(record.highest)
        is_below = too_low | (~too_high & is_logarithmic & (a == 0))
        negates = p.keep("negates", x[15] & record.restores_sign)
        zeroes = p.keep("zeroes", x[15] & record.zero_if_negative)
        is_flat = p.keep("is_flat", is_below | too_high)
        level = p.keep("level", Mux(is_below, record.below, record.above))
        argument = p.keep("argument", HALF.from_fp16(m, "argument", a))
        p.cut()
        occupied.append(p.valid)

        count, unit = p.cut(**measure(record, argument()))
        occupied.append(p.valid)

        (place,) = p.cut(place=locate(m, count, unit))
        m.d.comb += self.reading.eq(Cat(*occupied, p.valid).any())

        line, along = segment_of(m, record, argument(), place)
        flat = Line(0, 0, level())
        power, addend = restoration(m, record, argument(), place)
        power = p.keep("power", Mux(is_flat(), 0, power))
        addend = p.keep("addend", Mux(is_flat(), 0, addend))
        t = p.keep("t", along)
        (line,) = p.cut(
            line=Line(*(Mux(is_flat(), *both) for both in zip(flat, line, strict=True)))
        )

        intercept = p.keep("intercept", HALF.from_fp16(m, "intercept", line.intercept))
        distance = p.keep("along", HALF.from_integer(m, "t", *_parts(t())))
        to, start = p.cut(
            to=HALF.from_fp16(m, "to", line.to), start=HALF.from_fp16(m, "start", line.start)
        )
        slope = HALF.add(p, "slope", to, start.negated())
        rise = HALF.multiply(p, "rise", slope, distance())
        k = addend()
        whole = p.keep("whole", HALF.from_integer(m, "k", k < 0, abs(k), 0))
        y = HALF.add(p, "y", rise, intercept())
        y = HALF.add(p, "log", y, whole())
        (y,) = p.cut(restored=y._replace(exponent=y.exponent + power()))
        p.finish(to_fp16(m, y.negated(negates()).zeroed(zeroes())))


def _rank(bits: Any) -> Value:
    """A signed number that sorts as the value does, with both zeros equal."""
    return Mux(bits[15], -bits[:15], bits[:15])


def _parts(t: Float) -> tuple[Any, Any, Any]:
    return t.negative, t.significand, t.exponent - (HALF.precision - 1)
