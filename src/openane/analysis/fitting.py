"""Which configurations fit an FPGA, by the area model."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from openane.fpga.resources import ECP5_85F, excess
from openane.isa.config import CONFIGS, FULL_L2_BYTES, KIB, OPTIONS, Config
from openane.timing.area import Area, estimate_area


class Fpga(NamedTuple):
    """`luts` are its own kind, of which the engine needs `per_lut4` for each LUT4 of an ECP5.

    The engine may have `share` of them. The rest is for wiring, memory and a host's link.
    """

    luts: int
    block_rams: int
    dsps: int
    share: float
    per_lut4: float = 1.0

    def room(self) -> Area:
        return Area(int(self.luts * self.share / self.per_lut4), self.block_rams, self.dsps)


_ARTIX = {"share": 0.8, "per_lut4": 0.7}
"""`tiny` takes 0.66 LUTs of the 7 series for each LUT4."""
FPGAS = {
    "ecp5-25f": Fpga(24_288, 56, 28, 0.8),
    "ecp5-45f": Fpga(43_848, 108, 72, 0.7),
    "ecp5-85f": Fpga(ECP5_85F.luts, ECP5_85F.block_rams, ECP5_85F.dsps, 0.66),
    "artix7-35t": Fpga(20_800, 100, 90, **_ARTIX),
    "artix7-100t": Fpga(63_400, 270, 240, **_ARTIX),
    "artix7-200t": Fpga(134_600, 730, 740, **_ARTIX),
}
"""Block RAMs are of 18 kbit."""
_PLAIN: dict[str, Any] = dict.fromkeys(OPTIONS, False)
_L2_SIZES = [FULL_L2_BYTES >> halvings for halvings in range(10)]
_USEFUL_KMEM, _SMALL_KMEM = 16 * KIB, 4 * KIB


def shortage(config: Config, fpga: Fpga) -> str | None:
    """What the FPGA has too little of, if anything."""
    return excess(estimate_area(config), fpga.room()) or None


def candidates(fpga: Fpga, bus_bits: int) -> list[Config]:
    """Each shape and form of engine that fits, with as much L2 as does, and named ones that fit."""
    found = [each for each in CONFIGS.values() if each.bus_bits == bus_bits]
    for cores, lanes in product((1, 2, 4, 8, 16), (8, 16, 32, 64, 128)):
        for form, options in _forms(lanes, bus_bits):
            shaped = Config(cores, lanes, bus_bits=bus_bits, **options)
            sized = (
                replace(shaped, kmem_bytes=kmem, l2_bytes=l2, name=f"{cores}x{lanes} {form}")
                for kmem, l2 in product((_USEFUL_KMEM, _SMALL_KMEM), _L2_SIZES)
            )
            found += [each for each in sized if not shortage(each, fpga)][:1]
    return [each for each in dict.fromkeys(found) if not shortage(each, fpga)]


def _forms(lanes: int, bus_bits: int) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "full", {}
    yield "plain", _PLAIN
    if (lanes, bus_bits) == (8, 32):
        yield "compact", _PLAIN | {"compact": True}
        yield "serial", _PLAIN | {"compact": True, "serial_planar": True}


def as_toml(config: Config) -> list[str]:
    """The lines of a configuration file for it, without the units that it has by default."""
    sizes: dict[str, Any] = config.sizes()
    usual = Config(**sizes).settings()
    own = {key: x for key, x in config.settings().items() if key in sizes or x != usual[key]}
    return [f"{key} = {value}".lower() for key, value in own.items()]
