"""Lets a source DMA use again what it has just read."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from openane.hdl.lib.bits import first_set, log2, select
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named
from openane.hdl.tile.addresser import Piece
from openane.isa.config import RECENT_LINES, Config


class Hit(data.Struct):
    """Whether a piece is in a line that has been asked for already, and in which."""

    is_known: 1
    line: log2(RECENT_LINES)


class RecentLines(Block):
    """The last few reads, each a bus beat or one access of L2. Pieces inside one need no other.

    A result may replace its source in place, but no element that is still to be read.

    Parameters
    ----------
    config
        Gives the widths of the bus and of L2.

    Members
    -------
    in_l2
        Where the tensor lies.
    piece, hit
        The next piece, and in the same cycle where it will be.
    asked
        That piece is read, and so becomes the newest line.
    arrives, arriving
        The oldest read that is outstanding is used in this cycle, and its data.
    wanted, found
        The `hit` of a piece that is being placed, and its line.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "in_l2": In(1),
                "piece": In(Piece),
                "hit": Out(Hit),
                "asked": In(1),
                "arrives": In(1),
                "arriving": In(16 * config.tile_values),
                "wanted": In(Hit),
                "found": Out(16 * config.tile_values),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        piece, beat_values = self.piece, self.config.bus_bytes // 2
        length = Mux(self.in_l2, self.config.tile_values, beat_values)
        start = Mux(self.in_l2, piece.address, piece.address & -beat_values)
        end = named(m, "end", piece.address + Mux(piece.repeats, 1, piece.count))
        next_asked = Signal(range(RECENT_LINES))
        next_arriving = Signal(range(RECENT_LINES))
        m.d.sync += next_asked.eq(next_asked + self.asked)
        m.d.sync += next_arriving.eq(next_arriving + self.arrives)
        lines, holds = [], []
        for index in range(RECENT_LINES):
            low = Signal(len(piece.address), name=f"low{index}", reset_less=True)
            high = Signal(len(end), name=f"high{index}")
            lines.append(Signal(len(self.arriving), name=f"line{index}", reset_less=True))
            holds.append((low <= piece.address) & (end <= high))
            with m.If(named(m, f"asks{index}", self.asked & (next_asked == index))):
                m.d.sync += [low.eq(start), high.eq(start + length)]
            with m.If(named(m, f"keeps{index}", self.arrives & (next_arriving == index))):
                m.d.sync += lines[-1].eq(self.arriving)
        inside = named(m, "inside", Cat(holds))
        m.d.comb += assign(self.hit, is_known=inside.any(), line=first_set(inside))
        m.d.comb += self.found.eq(select(m, "chosen", self.wanted.line, lines))
        return m
