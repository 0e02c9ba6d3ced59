"""Opens the best simulator that this machine has."""

from pathlib import Path

from openane.isa.config import Config
from openane.isa.device import Device
from openane.sim.build import simulator_library
from openane.sim.cache import Progress
from openane.sim.verilated import VerilatedDevice


def open_simulator(
    config: Config,
    *,
    trace: Path | None = None,
    trace_tasks: range | None = None,
    stall_seed: int | None = None,
    progress: Progress | None = None,
) -> Device:
    progress = progress or (lambda message: None)
    return VerilatedDevice(simulator_library(config, None, progress), config, stall_seed)
