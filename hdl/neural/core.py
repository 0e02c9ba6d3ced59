"""One core: a grid of MAC lanes."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.emit.reuse import Reusable
from openane.hdl.lib.signals import assign, without_reset
from openane.hdl.neural.accumulator import TOTAL
from openane.hdl.neural.lean_lane import LeanLane
from openane.hdl.neural.mac_lane import (
    PAIR,
    MacLane,
    Operand,
    PairStrobes,
    Strobes,
    unpack,
    unpack_pair,
)
from openane.hdl.neural.staging import lane_inputs, operand_of
from openane.isa.config import LANE_ROWS, PARKED_JOBS, Config

Parking = wiring.Signature(
    {
        "park": Out(1),  # in the cycle after the sums are captured
        "park_place": Out(shapes.PARKING_PLACE),
        "fetch": Out(1),
        "fetch_place": Out(shapes.PARKING_PLACE),
        "resume": Out(1),  # in the cycle after `fetch`, in place of the lanes' `align`
    }
)


class Core(Reusable):
    """Eight rows of lanes. The lanes of a row share a weight, and each has an input of its own.

    See `MacLane` for the stages of a step.

    Parameters
    ----------
    config
        Gives the lanes, and whether they have INT8 mode and can park their sums.

    Members
    -------
    inputs
        One for each lane.
    weights
        One for each row, as fp16.
    load
        Take `weights`, one stage before `strobes.multiply` uses them with `inputs`.
    strobes
        For all lanes.
    read, rows
        Copy the captured sums of these rows of lanes to `totals`: one row, or with wide paths two.
    totals
        From the cycle after `read`.
    pair_strobes
        Only with INT8 mode: in place of the first two `strobes`.
    load_pairs, zero
        Only with INT8 mode: take `weights` as pairs of bytes with this zero point.
    parking
        Puts sums aside in a RAM beside each row, and takes them up again. Unused in a build
        without it.
    """

    module_name = "core"

    def __init__(self, config: Config) -> None:
        self.config = config
        pairs = {
            "load_pairs": In(1),
            "zero": In(shapes.ZERO_POINT),
            "pair_strobes": In(PairStrobes),
        }
        super().__init__(
            {
                "inputs": In(lane_inputs(config)),
                "weights": In(16).array(LANE_ROWS),
                "load": In(1),
                "strobes": In(Strobes),
                "read": In(1),
                "rows": In(range(LANE_ROWS)).array(config.result_width // config.row_lanes),
                "totals": Out(TOTAL).array(config.result_width),
                "parking": In(Parking),
                **(pairs if config.int8 else {}),
            }
        )

    def build(self, m: Module) -> None:
        width = self.config.row_lanes
        rows = [self._row(m, row) for row in range(LANE_ROWS)]
        without_reset(*self.totals)
        with m.If(self.read):
            for part, chosen in enumerate(self.rows):
                totals = self.totals[part * width : (part + 1) * width]
                with m.Switch(chosen):
                    for row, lanes in enumerate(rows):
                        with m.Case(row):
                            m.d.sync += [x.eq(y.total) for x, y in zip(totals, lanes, strict=True)]
        if self.config.parking:
            for row, lanes in enumerate(rows):
                self._park(m, row, lanes)

    def _row(self, m: Module, row: int) -> list[Reusable]:
        config, lanes = self.config, list[Reusable]()
        weight = without_reset(Operand.create(path=(f"weight{row}",)))
        with m.If(self.load):
            m.d.sync += unpack(weight, self.weights[row])
        pair = [Signal(PAIR.shape, name=f"weight{row}_{i}", reset_less=True) for i in range(2)]
        if config.int8:
            with m.If(self.load_pairs):
                m.d.sync += unpack_pair(pair, self.weights[row], self.zero)
        for index in range(row * config.row_lanes, (row + 1) * config.row_lanes):
            options: dict[str, Any] = {"int8": config.int8, "resumes": bool(config.parking)}
            lane = LeanLane() if config.compact else MacLane(**options)
            m.submodules[f"lane{index}"] = lane
            m.d.comb += assign(lane.x, **vars(operand_of(self.inputs, index)))
            wiring.connect(m, weight, lane.w)
            wiring.connect(m, wiring.flipped(self.strobes), lane.strobes)
            if config.int8:
                wiring.connect(m, wiring.flipped(self.pair_strobes), lane.pair_strobes)
                ports, sources = [*lane.x_pair, *lane.w_pair], [*self.inputs.pairs[index], *pair]
                m.d.comb += [port.eq(each) for port, each in zip(ports, sources, strict=True)]
            lanes.append(lane)
        return lanes

    def _park(self, m: Module, row: int, lanes: list[Reusable]) -> None:
        parking, totals = self.parking, Cat(lane.total for lane in lanes)
        m.submodules[f"parked{row}"] = ram = Memory(shape=len(totals), depth=PARKED_JOBS, init=[])
        writer = ram.write_port()
        reader = ram.read_port()
        m.d.comb += assign(writer, en=parking.park, addr=parking.park_place, data=totals)
        m.d.comb += assign(reader, en=parking.fetch, addr=parking.fetch_place)
        for index, lane in enumerate(lanes):
            parked = reader.data.word_select(index, TOTAL.width)
            m.d.comb += assign(lane, resume=parking.resume, parked=parked)
