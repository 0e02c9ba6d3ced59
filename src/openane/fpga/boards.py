"""The boards that a bitstream can be built for, and whether a configuration fits on one."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from openane.fpga.memory_port import BUS_BITS
from openane.fpga.resources import ECP5_85F, Resources, excess
from openane.fpga.ulx3s import Ulx3sTop
from openane.isa.config import LANE_ROWS, Config
from openane.isa.errors import InputError, ToolError

BLOCK_RAM_VALUES = 1024
# Below what any configuration takes, so that nothing that fits is refused. Synthesis decides.
LEAST_LUTS_PER_LANE, LEAST_LUTS_PER_CORE, LEAST_OTHER_LUTS = 250, 500, 14_000
LEAST_OTHER_DSPS = 20


@dataclass(frozen=True)
class Board:
    name: str
    part: str
    nextpnr_part: str
    capacity: Resources
    platform_name: tuple[str, str]
    top: Any

    def platform(self) -> Any:
        module, name = self.platform_name
        try:
            return getattr(import_module(f"amaranth_boards.{module}"), name)()
        except ImportError:
            raise ToolError(
                "amaranth-boards was not found. Get it with `pip install 'openane[fpga]'`"
            ) from None

    def check_size(self, config: Config) -> None:
        """Refuse, without running a tool, a configuration that cannot fit."""
        self.check_fit(config, _least_resources(config), "needs at least")
        if config.bus_bits != BUS_BITS:
            raise InputError(
                f"the memory of the {self.name} needs bus_bits = {BUS_BITS}, "
                f"but configuration '{config.name}' has {config.bus_bits}"
            )

    def check_fit(self, config: Config, used: Resources, verb: str = "needs") -> None:
        if lacking := excess(used, self.capacity):
            raise InputError(
                f"configuration '{config.name}' does not fit the {self.part}: it {verb} {lacking}"
            )


BOARDS = {
    "ulx3s": Board(
        "ulx3s",
        "ECP5-85F",
        "--85k --package CABGA381 --speed 6",
        ECP5_85F,
        ("ulx3s", "ULX3S_85F_Platform"),
        Ulx3sTop,
    )
}


def _least_resources(config: Config) -> Resources:
    def block_rams(size: int, banks: int) -> int:
        return banks * (size // 2 // banks // BLOCK_RAM_VALUES)

    for_cores = config.cores * LEAST_LUTS_PER_CORE + config.total_lanes * LEAST_LUTS_PER_LANE
    return Resources(
        luts=LEAST_OTHER_LUTS + for_cores,
        flip_flops=0,
        block_rams=block_rams(config.l2_bytes, config.tile_values)
        + config.cores * block_rams(config.kmem_bytes, LANE_ROWS),
        dsps=LEAST_OTHER_DSPS + config.total_lanes,
    )
