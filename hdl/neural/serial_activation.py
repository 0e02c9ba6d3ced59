"""The accumulator bias and the activation of a compact engine, with one adder for all of it."""

from enum import IntEnum
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.kernel.table_store import TableLookup
from openane.hdl.lib import fp16
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.floats import HALF, Float, choose, from_struct, to_fp16
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import fires
from openane.hdl.neural.table import TableWires
from openane.hdl.neural.table_lines import Line, locate, measure, restoration, segment_of
from openane.isa.table_record import LOGARITHMIC, TABLE_HALFWORDS, Halfword
from openane.isa.task import Nonlinear

_INDEX_BITS = log2(TABLE_HALFWORDS)
_ONE_BIT = fp16.ONE.bit_length() - 1


class Step(IntEnum):
    """What a value goes through, in this order. Those that name a number add it to the total."""

    IDLE = 0
    VALUE = 1
    BIAS = 2
    ROUND = 3  # the total becomes the value
    MODE = 4  # this and the next three read the record
    RESOLUTION = 5
    LOWEST = 6
    HIGHEST = 7
    TO = 8
    START = 9  # is subtracted
    ALONG = 10  # multiplies
    INTERCEPT = 11
    WHOLE = 12
    RESTORE = 13  # the total becomes the result


def _stored(index: int) -> int:
    """Stands for a halfword of the record, where 0 and `fp16.ONE` stand for themselves."""
    return TABLE_HALFWORDS | index


class SerialActivation(Block):
    """Do what `Offset` and `Lut` do, to the same bits.

    Identity and ReLU take a value a cycle. A bias adds 18 cycles to each, and a table 52.

    Members
    -------
    mode, bias
        A `Nonlinear` value, and the accumulator bias or 0. They may change only while it is empty.
    core
        Whose table to use, taken with `i`.
    table, tables_ready
        Reads the records, once they have arrived.
    i, o
        Values as a `Scaler` gives them, with no NaN and no -0, and results in the same order.
    bad_table
        A record in use has a value that is not decoded.
    """

    mode: In(shapes.field("nonlinear"))
    bias: In(16)
    core: In(shapes.CORE)
    table: Out(TableLookup)
    tables_ready: In(1)
    i: In(stream.Signature(16))
    o: Out(stream.Signature(16))
    bad_table: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self.step = step = Signal(shapes.enum_shape(Step))
        # A step's first four cycles: it reads, and then has the RAM's data, `word` and `operand`.
        self.age = age = Signal(4)
        self.is_busy = named(m, "is_busy", step != Step.IDLE)
        self.word = Signal(16, reset_less=True)
        adds, has_table = registered(m, "adds", self.bias != 0), self.mode == Nonlinear.TABLE

        raw = Signal(16, reset_less=True)
        is_infinite = named(m, "is_infinite", raw[10:15].all())
        m.d.comb += self.o.payload.eq(Mux(raw[15] & (self.mode == Nonlinear.RELU), 0, raw))

        operand = Signal(HALF.layout, reset_less=True)
        total = Signal(HALF.layout)
        rounded = self._supply(m, raw, operand, from_struct(total))
        has_result, result = self._compute(m, from_struct(total), from_struct(operand))
        reads = self._in(Step.MODE, Step.RESOLUTION, Step.LOWEST, Step.HIGHEST)
        rounds = self._in(Step.ROUND, Step.RESTORE)
        ends = named(m, "ends", has_result | (reads & age[2]) | (rounds & age[1]))

        is_free = ~self.is_busy & (~self.o.valid | self.o.ready)
        m.d.comb += self.i.ready.eq(is_free & (self.tables_ready | ~has_table))
        m.d.comb += self.table.core.eq(registered(m, "owner", self.core, fires(self.i)))
        m.d.sync += age.eq(Mux(ends, 0, age << 1))
        with m.If(rounds & ends):
            m.d.sync += total.as_value().eq(0)
        with m.Elif(has_result):
            m.d.sync += total.as_value().eq(result.bits())
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(fires(self.i)):
            m.d.sync += raw.eq(self.i.payload)
            with m.If(adds | has_table):
                m.d.sync += [step.eq(Mux(adds, Step.VALUE, Step.MODE)), age.eq(1)]
            with m.Else():
                m.d.sync += self.o.valid.eq(1)
        with m.Elif(ends):
            with m.If(rounds & ~(self._in(Step.ROUND) & is_infinite)):
                m.d.sync += raw.eq(rounded)
            with m.If(self._in(Step.RESTORE) | (rounds & ~has_table)):
                m.d.sync += [step.eq(Step.IDLE), self.o.valid.eq(1)]
            with m.Else():
                m.d.sync += [step.eq(step + 1), age.eq(1)]
        return m

    def _in(self, *steps: Step) -> Any:
        return self.step.matches(*map(int, steps))

    def _was_in(self, m: Module, *steps: Step) -> Any:
        """`_in` from a register, for the later cycles of a step."""
        return registered(m, f"in_{steps[0].name.lower()}", self._in(*steps))

    def _settled(self, m: Module, name: str, value: Any) -> Any:
        """A register for what holds still over several steps, or for each part of it."""
        if not hasattr(value, "_asdict"):
            return registered(m, name, value, self.is_busy)
        return type(value)(
            *(self._settled(m, f"{name}_{n}", x) for n, x in value._asdict().items())
        )

    def _read(self, m: Module, name: str, step: Step, value: Any) -> Any:
        """`value`, as it is when `word` is that step's."""
        return registered(m, name, value, self._in(step) & self.age[2])

    def _supply(self, m: Module, x: Signal, operand: Any, total: Float) -> Any:
        """Drive each step's `operand`. Returns the total as fp16, with its range restored."""
        word = self.word
        places = [Const(_stored(index), 16) for index in range(Halfword.RESOLUTION)]
        mode = self._read(m, "mode", Step.MODE, word)
        record = TableWires(Cat(*places, self._read(m, "resolution", Step.RESOLUTION, word), mode))
        with m.If(self._in(Step.LOWEST)):
            m.d.sync += self.bad_table.eq(self.bad_table | ~record.is_decoded())

        # The step MODE has no other use for `operand`, so the argument is normalised there.
        size = registered(m, "size", operand, self._in(Step.RESOLUTION) & self.age[0])
        argument = from_struct(size)._replace(negative=x[15] & ~record.uses_magnitude)
        measured = {n: self._settled(m, n, each) for n, each in measure(record, argument).items()}
        place = self._settled(m, "place", locate(m, **measured))
        line, along = segment_of(m, record, argument, place)
        line, along = self._settled(m, "line", line), self._settled(m, "along", along)
        power, whole = restoration(m, record, argument, place)
        is_flat, level = self._ends(m, record, argument.negative, x[:15])
        line = Line(*(Mux(is_flat, *both) for both in zip(Line(0, 0, level), line, strict=True)))
        whole = self._settled(m, "whole", Mux(is_flat, 0, whole))

        self._fetch(m, line)
        bits = named(m, "bits", Mux(self._was_in(m, Step.VALUE, Step.MODE), x, word))
        negative = fp16.sign(bits) ^ self._was_in(m, Step.START)
        number = Float(negative, fp16.exponent(bits) - fp16.UNIT_EXPONENT, fp16.significand(bits))
        number = choose(self._was_in(m, Step.WHOLE), Float(whole < 0, Const(0), abs(whole)), number)
        unit = along.exponent - (HALF.precision - 1)
        number = choose(self._was_in(m, Step.ALONG), along._replace(exponent=unit), number)
        normal = HALF.from_integer(
            m, "number", number.negative, number.significand, number.exponent
        )
        with m.If(self.age[2]):
            m.d.sync += operand.as_value().eq(normal.bits())

        restores = self._in(Step.WHOLE, Step.RESTORE)
        power = self._settled(m, "power", Mux(restores & ~is_flat, power, 0))
        restores &= x[15]
        total = total._replace(exponent=total.exponent + power)
        total = total.negated(restores & record.restores_sign)
        total = self._settled(m, "restored", total.zeroed(restores & record.zero_if_negative))
        return to_fp16(m, total)

    def _ends(self, m: Module, record: TableWires, negative: Any, size: Any) -> tuple[Any, Any]:
        """Whether the argument is at or beyond either end of the table, and that end's level."""
        word = self.word
        is_equal, is_larger = named(m, "is_equal", size == word[:15]), size > word[:15]
        differ = named(m, "differ", negative != (word[15] & word[:15].any()))
        is_less = Mux(differ, negative, Mux(negative, is_larger, ~is_larger & ~is_equal))
        is_less = named(m, "is_less", is_less)
        too_low = self._read(m, "too_low", Step.LOWEST, is_less | (is_equal & ~differ))
        too_high = self._read(m, "too_high", Step.HIGHEST, ~is_less)
        is_below = too_low | (~too_high & record.is_for(*LOGARITHMIC) & (size == 0))
        return named(m, "is_flat", is_below | too_high), Mux(is_below, record.below, record.above)

    def _fetch(self, m: Module, line: Line) -> None:
        """Drive `word` with the halfword that the step needs."""
        wanted = Signal(16)
        fixed = {x: _stored(Halfword[x.name]) for x in Step if x.name in Halfword.__members__}
        of_line = {Step.TO: line.to, Step.START: line.start, Step.INTERCEPT: line.intercept}
        with m.Switch(self.step):
            for step, each in (fixed | of_line).items():
                with m.Case(int(step)):
                    m.d.comb += wanted.eq(each)
        m.d.comb += assign(self.table, read=self.age[0], index=wanted)
        with m.If(self.age[1]):
            other = Mux(self._in(Step.BIAS), self.bias, Mux(wanted[_ONE_BIT], fp16.ONE, 0))
            m.d.sync += self.word.eq(Mux(wanted[_INDEX_BITS], self.table.value, other))

    def _compute(self, m: Module, total: Float, operand: Float) -> tuple[Any, Float]:
        """Returns when the step's sum or product is there, and that."""
        summed = (Step.VALUE, Step.BIAS, Step.TO, Step.START, Step.INTERCEPT, Step.WHOLE)

        def started(name: str, *steps: Step) -> Pipeline:
            source, sink = (stream.Signature(0).create(path=(name, end)) for end in "io")
            m.d.comb += source.valid.eq(self.age[3] & self._in(*steps))
            return Pipeline(m, source, sink)

        adder, multiplier = started("adder", *summed), started("multiplier", Step.ALONG)
        added = HALF.add(adder, "sum", total, operand)
        product = HALF.multiply(multiplier, "product", total, operand)
        has_result = named(m, "has_result", adder.valid | multiplier.valid)
        return has_result, choose(multiplier.valid, product, added)
