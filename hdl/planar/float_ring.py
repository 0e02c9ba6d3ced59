"""All the planar engine's products and sums, on one multiplier and one adder."""

from enum import IntEnum
from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from openane.hdl.control.task_wires import TaskWires
from openane.hdl.lib import fp16
from openane.hdl.lib.bits import select
from openane.hdl.lib.block import Block
from openane.hdl.lib.floats import choose, fp32_parts, from_struct
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.lib.streams import fires
from openane.hdl.planar.combiner import WIDE, Numbers, Operands, op_of, to_add
from openane.isa import rules
from openane.isa.task import PlanarMode, PlanarOp, TaskType


class Lap(IntEnum):
    """In each, the value is multiplied by the first and then has the second added."""

    SOURCES = 0  # pre_scale; source 2, or it is compared with that
    PRODUCT = 1  # source 2, the gain, itself or 1; bias
    SCALE = 2  # scale; 0
    FINAL = 3  # final_scale; final_bias


_Item = data.StructLayout({"value": WIDE.layout, "lap": range(len(Lap)), "gain": 16})


class FloatRing(Block):
    """Do what a `Combiner` and the start of a `FinalStage` do, to the same bits.

    An element goes four times round a pipeline of nine stages, so one is taken in four cycles on
    average. In a reduction it leaves after three laps, and a total enters for the last.

    Members
    -------
    task
        Steady from the cycle before the reset ends.
    i
        fp16 operands.
    totals
        Values for the last lap only. They must not come while anything is inside.
    o, is_final
        Results in order, and whether the one on offer has been round the last lap.
    steps
        Some lap begins in this cycle.
    """

    task: In(TaskWires)
    i: In(stream.Signature(Operands))
    totals: In(Numbers)
    o: Out(Numbers)
    is_final: Out(1)
    steps: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task, given, op = self.task, self.i.p, op_of(m, self.task)
        multiplies = op == PlanarOp.MULTIPLY
        entering = stream.Signature(0).create()
        back = Signal(_Item)
        returns = Signal()
        p = Pipeline(m, entering, self.o)
        m.d.comb += [
            entering.valid.eq(returns | self.totals.valid | self.i.valid),
            self.totals.ready.eq(entering.ready),
            self.i.ready.eq(entering.ready & ~returns),
            self.steps.eq(fires(entering)),
        ]
        first = WIDE.from_fp16(m, "a", given.a).zeroed(task.source1_relu & given.a[15])
        first = choose(
            self.totals.valid, from_struct(self.totals.p), first.negated(task.source1_negate)
        )
        lap = named(m, "lap", Mux(returns, back.lap, Mux(self.totals.valid, Lap.FINAL, 0))[:2])

        has_gain = multiplies | (task.task_type == TaskType.OFFSET_GAIN)
        gain = Mux(has_gain, self._second(back.gain, multiplies), fp16.ONE)
        factor = select(m, "factor", lap, [task.pre_scale, gain, task.scale])
        second = Mux(multiplies, 0, self._second(given.b, 1))
        addend = select(m, "addend", lap, [second, task.bias, 0, task.final_bias])
        lap, gain, addend = p.keep("lap", lap), p.keep("gain", given.gain), p.keep("addend", addend)
        value, factor = p.cut(value=choose(returns, from_struct(back.value), first), factor=factor)

        squares = (lap() == Lap.PRODUCT) & (op == PlanarOp.SUM_SQUARED)
        factor = choose(squares, value, WIDE.from_fp16(m, "normal_factor", factor))
        factor = choose(lap() == Lap.FINAL, self._final_scale(m), factor)
        addend = p.keep("normal_addend", WIDE.from_fp16(m, "normal_addend", addend()))
        value = WIDE.multiply(p, "product", *p.cut(left=value, right=factor))

        is_absolute = (lap() == Lap.PRODUCT) & (task.planar_modes == PlanarMode.ABSOLUTE)
        value = value._replace(negative=value.negative & ~is_absolute)
        terms = p.cut(**to_add(m, value, addend(), op, lap() == Lap.SOURCES))
        value = WIDE.add(p, "sum", *terms)

        reduces = registered(m, "reduces", rules.reducing(task))
        leaves = named(m, "leaves", self.is_final | (reduces & (lap() == Lap.SCALE)))
        m.d.comb += [
            self.is_final.eq(lap() == Lap.FINAL),
            self.o.valid.eq(p.valid & leaves),
            self.o.payload.as_value().eq(value.bits()),
            returns.eq(p.valid & ~leaves),
            back.value.as_value().eq(value.bits()),
            *assign(back, lap=lap() + 1, gain=gain()),
        ]
        return m

    def _second(self, bits: Any, may_negate: Any) -> Any:
        """A value of source 2 after its ReLU and its negation."""
        negates = self.task.source2_negate & may_negate
        return Mux(self.task.source2_relu & bits[15], 0, bits ^ negates << 15)

    def _final_scale(self, m: Module) -> Any:
        """It is normalised a bit a cycle, which is sooner than an element can need it."""
        negative, count, unit = fp32_parts(self.task.final_scale)
        scale = Signal(WIDE.layout, reset_less=True)
        is_loaded = Signal()
        m.d.sync += is_loaded.eq(1)
        with m.If(~is_loaded):
            m.d.sync += assign(scale, significand=count, exponent=unit + WIDE.precision - 1)
        with m.Elif(~scale.significand[-1]):
            m.d.sync += assign(
                scale, significand=scale.significand << 1, exponent=scale.exponent - 1
            )
        return from_struct(scale)._replace(negative=negative)
