"""Blocks that give back what they take, so that stream.sv can follow an item through them."""

from amaranth import Cat, Const, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from openane.hdl.lib import fp16
from openane.hdl.lib.lean import every_other_cycle
from openane.hdl.lib.pipeline import Pipeline
from openane.hdl.lib.streams import decoupled, forward
from openane.hdl.neural.scaler import Scaler, multiply_scales

BITS = 2
"""None of these blocks looks at its items, so a few bits show as much as many."""


class Copier(wiring.Component):
    i: In(stream.Signature(BITS))
    o: Out(stream.Signature(BITS))


class RegisterSlice(Copier):
    def elaborate(self, platform):
        m = Module()
        forward(m, decoupled(m, "slice", self.i), self.o)
        return m


class HalfRateSlice(Copier):
    def elaborate(self, platform):
        m = Module()
        forward(m, every_other_cycle(m, "slice", self.i), self.o)
        return m


class ThreeStages(Copier):
    """One bit is cut at each stage, and the other is kept until the last."""

    def elaborate(self, platform):
        m = Module()
        p = Pipeline(m, self.i, self.o)
        high = p.keep("high", self.i.payload[1:])
        (low,) = p.cut(low=~self.i.payload[0])
        (low,) = p.cut(low=~low)
        p.finish(Cat(low, high()))
        return m


class ScalerByOne(Copier):
    """An item is the lowest bits of a number just over 1."""

    def elaborate(self, platform):
        m = Module()
        m.submodules.scaler = scaler = Scaler()
        one = Const(fp16.ONE, 16)
        m.d.comb += [*multiply_scales(scaler.factor, one, one), scaler.bypass.eq(1)]
        m.d.comb += [scaler.i.payload.eq(one | self.i.payload), scaler.i.valid.eq(self.i.valid)]
        m.d.comb += self.i.ready.eq(scaler.i.ready)
        forward(m, scaler.o, self.o)
        return m
