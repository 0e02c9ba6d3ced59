"""The sum, maximum or minimum of a plane, sixteen bits at a time."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.floats import Float, choose, exceeds, from_struct
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.planar.combiner import WIDE, Numbers
from openane.hdl.planar.reducer import UNIT
from openane.isa.task import Reduce

LIMB_BITS, LIMBS = 16, 16
"""They hold any sum over a compact engine's plane, with an element's whole significand below."""
_FINE_BITS = log2(LIMB_BITS)


class SerialReducer(Block):
    """Do what a `Reducer` does, to the same bits, for planes that a compact engine takes.

    The exact sum goes round a ring of limbs, so an element takes 17 cycles. A plane takes 257 more,
    in which its sum is searched for the leading bit. An extreme takes an element a cycle.

    Members
    -------
    kind
        It may change only while the unit is empty.
    i, ends_plane
        Elements, and with each whether it is its plane's last.
    o
        One value for each plane, rounded once.
    """

    kind: In(shapes.field("reduce"))
    i: In(Numbers)
    ends_plane: In(1)
    o: Out(Numbers)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        held = Signal(WIDE.layout, reset_less=True)
        total = Signal(LIMB_BITS * LIMBS)
        place = Signal(range(len(total)))
        limb = place[_FINE_BITS:]
        is_first = Signal(init=1)
        is_last = Signal(reset_less=True)
        below = Signal(LIMB_BITS)
        carry = Signal(reset_less=True)
        new, old, sums = from_struct(self.i.payload), from_struct(held), self.kind == Reduce.SUM
        is_better = exceeds(new, old) == (self.kind == Reduce.MAXIMUM)

        places = named(m, "places", (held.exponent - UNIT)[: len(place)])
        has_begun = named(m, "has_begun", limb >= places[_FINE_BITS:])
        lowest = Mux(has_begun, held.significand[:LIMB_BITS], 0)
        term = (Cat(below, lowest) << places[:_FINE_BITS]).word_select(1, LIMB_BITS)
        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += [is_first.eq(self.ends_plane), is_last.eq(self.ends_plane)]
                    with m.If(sums | is_first | is_better):
                        m.d.sync += held.eq(self.i.payload)
                    with m.If(sums):
                        m.next = "ADD"
                    with m.Elif(self.ends_plane):
                        m.next = "OFFER"
            with m.State("ADD"):
                m.d.sync += limb.eq(limb + 1)
                with m.If(has_begun):
                    m.d.sync += held.significand.eq(held.significand >> LIMB_BITS)
                with m.If(limb.all()):
                    m.next = "IDLE"
                    with m.If(is_last):
                        m.next = "SEARCH"
            with m.State("SEARCH"):
                m.d.sync += place.eq(place + 1)
                with m.If(place.all()):
                    m.next = "OFFER"
            with m.State("OFFER"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "IDLE"

        adds, searches = fsm.ongoing("ADD"), fsm.ongoing("SEARCH")
        inverted = term ^ held.negative.replicate(LIMB_BITS)
        grown = Cat(Mux(limb == 0, held.negative, carry), total[:LIMB_BITS]) + Cat(1, inverted)
        grown = named(m, "grown", grown[1:])
        m.d.sync += [carry.eq(grown[-1]), below.eq(Mux(adds, lowest, 0))]
        with m.If(self.o.valid):
            m.d.sync += total.eq(0)
        with m.Elif(adds | (searches & place[:_FINE_BITS].all())):
            m.d.sync += total.eq(Cat(total[LIMB_BITS:], grown[:LIMB_BITS]))
        negative = registered(m, "negative", grown[LIMB_BITS - 1], adds)
        bit = total[:LIMB_BITS].bit_select(place[:_FINE_BITS], 1)
        result = choose(sums, self._search(m, searches, place, negative, bit), old)
        m.d.comb += assign(self.o.p, **result._asdict())
        return m

    def _search(self, m: Module, searches: Any, place: Signal, negative: Any, bit: Any) -> Float:
        """Take the sum's bits from the lowest up, and keep those up to its size's last 1."""
        has_seen_one = Signal()
        size_bit = named(m, "size_bit", bit ^ (negative & has_seen_one))
        # The lowest bit is sticky, and the one above it decides the rounding.
        window = Signal(WIDE.precision + 2)
        leading = Signal(WIDE.precision + 2)
        shifted = named(m, "shifted", Cat(window[:2].any(), window[2:], size_bit))
        m.d.sync += has_seen_one.eq(searches & (has_seen_one | bit))
        m.d.sync += window.eq(Mux(searches, shifted, 0))
        is_leading = named(m, "is_leading", searches & size_bit)
        with m.If(self.i.ready):
            m.d.sync += leading.eq(0)
        with m.Elif(is_leading):
            m.d.sync += leading.eq(shifted)
        exponent = registered(m, "top", place, is_leading) + Const(UNIT - (WIDE.precision - 1))
        return WIDE.round(m, "rounded", negative, exponent, leading)
