"""How long the engine takes: the simulated memory's timing."""

from openane.isa.config import Config

MEMORY_LATENCY = 100
M1_BYTES_PER_CYCLE = 60


def memory_bandwidth(config: Config) -> int:
    """Bytes a cycle, for reads and writes together."""
    return min(M1_BYTES_PER_CYCLE, config.bus_bytes)
