"""One multiplier and one accumulator."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from openane.hdl import fp16
from openane.hdl.neural.accumulator import FRACTION_BITS, TERM, TOTAL, Accumulator
from openane.hdl.reuse import Reusable

# Sums of two biased exponents. Below the first, e_x + e_w < -16 and the product is dropped. From
# the second on, every product is at least 65,536 and saturates any sum, so the shift can stop.
KEPT_FROM = 14
SATURATES_FROM = 46
HEADROOM = SATURATES_FROM - 2 * fp16.UNIT_EXPONENT + FRACTION_BITS + 1

Operand = wiring.Signature({"sign": Out(1), "exponent": Out(5), "significand": Out(11)})
"""An fp16 value taken apart once, for all the lanes that share it."""

Strobes = wiring.Signature(
    {"multiply": Out(1), "align": Out(1), "add": Out(1), "first": Out(1), "capture": Out(1)}
)
"""One enable for each stage of the lanes, shared by all of them. A stage that is off holds."""


def unpack(operand: Any, bits: Any) -> list[Any]:
    """Assignments that take fp16 `bits` apart into `operand`."""
    return [
        operand.sign.eq(fp16.sign(bits)),
        operand.exponent.eq(fp16.exponent(bits)),
        operand.significand.eq(fp16.significand(bits)),
    ]


class MacLane(Reusable):
    """Accumulate products of fp16 pairs as the M1 does, one pair a cycle.

    A pair passes three stages, each when its strobe is high:

    1. `multiply`: the 11x11 product of the significands, and the sum of the exponents.
    2. `align`: the product rounded to a multiple of 2**-16, ties away from zero.
    3. `add`, with `first` on the first pair of a sum: the accumulator takes it.

    `capture` in any later cycle puts the sum on `total`.
    """

    module_name = "mac_lane"

    x: In(Operand)
    w: In(Operand)
    strobes: In(Strobes)
    total: Out(TOTAL)

    def build(self, m: Module) -> None:
        m.submodules.accumulator = accumulator = Accumulator()
        x, w, strobes = self.x, self.w, self.strobes

        product = Signal(22, reset_less=True)
        exponents = Signal(6, reset_less=True)
        negative = Signal(reset_less=True)
        with m.If(strobes.multiply):
            m.d.sync += [
                product.eq(x.significand * w.significand),
                exponents.eq(x.exponent + w.exponent),
                negative.eq(x.sign ^ w.sign),
            ]

        term = Signal(TERM, reset_less=True)
        with m.If(strobes.align):
            in_range = Mux(exponents > SATURATES_FROM, 0, (SATURATES_FROM - exponents)[:6])
            halves = product.shift_left(HEADROOM) >> Mux(exponents < KEPT_FROM, 63, in_range)
            # Complementing first lets one increment both negate and round away from zero.
            complemented = halves ^ negative.replicate(TERM.width + 1)
            m.d.sync += term.eq((complemented + 1)[1:])

        m.d.comb += [
            accumulator.term.eq(term),
            accumulator.add.eq(strobes.add),
            accumulator.first.eq(strobes.first),
            accumulator.capture.eq(strobes.capture),
            self.total.eq(accumulator.total),
        ]
