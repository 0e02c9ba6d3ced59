"""The staging of a compact engine, which has block RAM in place of shifters."""

from typing import Any

from amaranth import Cat, Const, Module, Signal
from amaranth.lib.memory import Memory

from openane.hdl.lib import fp16
from openane.hdl.lib.bits import log2
from openane.hdl.lib.loops import nested_loops
from openane.hdl.lib.signals import assign, named, registered, without_reset
from openane.hdl.lib.streams import fires
from openane.hdl.neural.clusters import Clusters
from openane.hdl.neural.mac_lane import unpack
from openane.hdl.neural.staging import operand_of

RING_ROWS = 32
"""A tile has one row, so the tallest window has 31."""


class LaneStaging(Clusters):
    """Each lane has a copy of the ring of input rows, and reads its own value there.

    A tap passes the same three stages as in `Staging`.

    Parameters
    ----------
    config
        Gives the lanes.

    Members
    -------
    clusters_log2, keep, written, strobes, tap, positions, inputs
        As for `Clusters`.
    rows
        Each row in pairs of values, as many as cover `tap.width`.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        tap, strobes, row_bits = self.tap, self.strobes, log2(RING_ROWS)
        column = Signal(log2(self.config.staged_values))
        (ends_row,) = nested_loops(m, fires(self.rows), (column, 2, tap.width))
        m.d.comb += self.rows.ready.eq((self.written ^ self.keep)[: row_bits + 1] != RING_ROWS)
        m.d.sync += self.written.eq(self.written + (fires(self.rows) & ends_row))
        for lane in range(self.config.lanes):
            m.submodules[f"ring{lane}"] = ring = Memory(
                shape=32, depth=RING_ROWS * self.config.staged_values // 2, init=[]
            )
            writer = ring.write_port()
            reader = ring.read_port()
            position = Const(lane) >> tap.channel_bits << tap.stride[1]
            position = registered(m, f"steady_position{lane}", position)
            slot = named(m, f"slot{lane}", (tap.column + position)[: len(column)])
            m.d.comb += [
                *assign(writer, addr=Cat(column[1:], self.written), data=self.rows.payload),
                writer.en.eq(fires(self.rows)),
                *assign(reader, addr=Cat(slot[1:], tap.row), en=strobes.read),
            ]
            half = registered(m, f"half{lane}", slot[0], strobes.read)
            value = registered(m, f"value{lane}", reader.data.word_select(half, 16), strobes.pick)
            operand = operand_of(self.inputs[0], lane)
            without_reset(*vars(operand).values())
            with m.If(strobes.broadcast & tap.ones):
                m.d.sync += unpack(operand, Const(fp16.ONE, 16))
            with m.Elif(strobes.broadcast):
                m.d.sync += unpack(operand, value)
            if lane < len(self.positions):
                m.d.comb += self.positions[lane].eq(value)
        return m
