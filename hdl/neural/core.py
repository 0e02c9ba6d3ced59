"""One core: a grid of MAC lanes."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from openane.hdl.neural.accumulator import TOTAL
from openane.hdl.neural.mac_lane import MacLane, Operand, Strobes, unpack
from openane.hdl.reuse import Reusable
from openane.hdl.streams import without_reset
from openane.isa.config import LANE_ROWS, Config


class Core(Reusable):
    """Eight rows of lanes. The lanes of a row share a weight, and each has an input of its own.

    Members
    -------
    load
        Take `weights`, one stage before `strobes.multiply` uses them with `inputs`.
    read
        Copy the captured sums of lane row `row` to `totals`.
    """

    module_name = "core"

    inputs: Any
    weights: Any
    load: Any
    strobes: Any
    read: Any
    row: Any
    totals: Any

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "inputs": In(Operand).array(config.lanes),
                "weights": In(16).array(LANE_ROWS),
                "load": In(1),
                "strobes": In(Strobes),
                "read": In(1),
                "row": In(range(LANE_ROWS)),
                "totals": Out(TOTAL).array(config.result_width),
            }
        )

    def build(self, m: Module) -> None:
        width = self.config.result_width
        rows: list[list[Signal]] = []
        for row, bits in enumerate(self.weights):
            weight = without_reset(Operand.create(path=(f"weight{row}",)))
            with m.If(self.load):
                m.d.sync += unpack(weight, bits)
            rows.append([])
            for index in range(row * width, (row + 1) * width):
                m.submodules[f"lane{index}"] = lane = MacLane()
                wiring.connect(m, wiring.flipped(self.inputs[index]), lane.x)
                wiring.connect(m, weight, lane.w)
                wiring.connect(m, wiring.flipped(self.strobes), lane.strobes)
                rows[-1].append(lane.total)

        without_reset(*self.totals)
        with m.If(self.read), m.Switch(self.row):
            for row, totals in enumerate(rows):
                with m.Case(row):
                    m.d.sync += [
                        out.eq(each) for out, each in zip(self.totals, totals, strict=True)
                    ]
