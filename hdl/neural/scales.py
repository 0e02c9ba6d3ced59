"""The channels' scales, on their way from KMem to the readout."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named, registered
from openane.isa.config import LANE_ROWS, PARKED_JOBS, Config


class Scales(Block):
    """Hold the scales of the job that is being summed, and of the one that is being read out.

    A job's scales are parked with its sums, since KMem may have let them go when it resumes.

    Parameters
    ----------
    config
        Gives the cores, and whether sums are parked.

    Members
    -------
    weights, load
        Each core's values from KMem, and that they are scales.
    capture
        The job has ended: from the next cycle, its scales are `held`.
    held
        For each core, those of its rows of lanes.
    park, park_place
        With `capture`: also put them aside.
    fetch, fetch_place, resume
        Find parked scales, and in the next cycle take them as `load` would.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "weights": In(16).array(config.cores, LANE_ROWS),
                "load": In(1),
                "capture": In(1),
                "held": Out(16 * LANE_ROWS).array(config.cores),
                "park": In(1),
                "park_place": In(shapes.PARKING_PLACE),
                "fetch": In(1),
                "fetch_place": In(shapes.PARKING_PLACE),
                "resume": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        loads = named(m, "loads", self.load | self.resume)
        for core, (weights, held) in enumerate(zip(self.weights, self.held, strict=True)):
            given = Cat(weights)
            if self.config.parking:
                ram = Memory(shape=len(given), depth=PARKED_JOBS, init=[])
                m.submodules[f"parked{core}"] = ram
                writer = ram.write_port()
                reader = ram.read_port()
                given = Mux(self.resume, reader.data, given)
            summing = registered(m, f"summing{core}", given, loads)
            m.d.comb += held.eq(registered(m, f"reading{core}", summing, self.capture))
            if self.config.parking:
                m.d.comb += assign(writer, en=self.park, addr=self.park_place, data=summing)
                m.d.comb += assign(reader, en=self.fetch, addr=self.fetch_place)
        return m
