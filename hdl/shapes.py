"""The shapes of what many blocks pass around, derived from the descriptor's fields."""

import enum
import types
from typing import Any, NamedTuple

from amaranth import Shape, unsigned
from amaranth.lib.enum import IntEnum

from openane.hdl.lib.bits import log2
from openane.isa.config import LANE_ROWS, MOST_CLUSTERS, PARKED_JOBS, TILE_ROWS, TILE_WIDTHS, Config
from openane.isa.registers import Cause
from openane.isa.rules import COMPACT_BITS, COMPACT_STEP_BITS
from openane.isa.task import CORES, FIELDS, MAX_KERNEL_WIDTH


def enum_shape(source: type[enum.IntEnum], width: int | None = None) -> Any:
    """An Amaranth enum with the members of `source`, by default just wide enough for them.

    `isa` declares its enums without Amaranth, which is slow to import. A register resets to 0, so
    that value is called NONE if it has no name.
    """
    members = {0: "NONE"} | {each.value: each.name for each in source}

    def fill(namespace: dict[str, Any]) -> None:
        for value, name in members.items():
            namespace[name] = value

    shape = width or max(members).bit_length()
    return types.new_class(source.__name__, (IntEnum,), {"shape": shape}, fill)


def field(name: str) -> Any:
    """The shape of a descriptor's field: an enum for a mode, and otherwise unsigned."""
    kind, width = FIELDS[name].kind, FIELDS[name].width
    return enum_shape(kind, width) if isinstance(kind, type) else unsigned(width)


def _widest(*names: str) -> Shape:
    return unsigned(max(FIELDS[name].width for name in names))


def up_to(most: int) -> Shape:
    return Shape.cast(range(most + 1))


CAUSE = enum_shape(Cause)
TASK_NUMBER = field("tid")
NID = field("nid")
ZERO_POINT = _widest("source1_zero", "source2_zero", "result_zero", "kernel_zero")

# A tensor's coordinates, and its extents
GROUP = field("groups")
CHANNEL = _widest("cin", "cout")
ROW = _widest("hin", "hout")
COLUMN = _widest("win", "wout")

# A kernel
KERNEL_HEIGHT, KERNEL_WIDTH = field("kh"), field("kw")
KERNEL_COLUMN = up_to(MAX_KERNEL_WIDTH - 1)
TAPS = unsigned(KERNEL_HEIGHT.width + KERNEL_WIDTH.width)
STEPS = unsigned(CHANNEL.width + TAPS.width)
"""Products in one sum."""

# A pass: its channels for one core and for all, and one core's weights
CORE, CORE_COUNT = up_to(CORES - 1), up_to(CORES)
_MOST_IN_PASS = 1 << (1 << FIELDS["ocg"].width) - 1
CORE_CHANNELS, CORE_CHANNEL = up_to(_MOST_IN_PASS), up_to(_MOST_IN_PASS - 1)
PASS_CHANNELS = up_to(CORES * _MOST_IN_PASS)
WEIGHTS = unsigned(STEPS.width + CORE_CHANNELS.width)

MOST_PHASES = 4
"""Of an upsampled output. In a pass, each phase counts as a channel."""

# A job
LONGEST_SPAN = TILE_WIDTHS[-1]
TILE_HEIGHT, TILE_WIDTH = up_to(TILE_ROWS), up_to(2 * LONGEST_SPAN)
TILE_LAYOUT = up_to(len(TILE_WIDTHS) - 1)
CLUSTERS_LOG2 = up_to(log2(MOST_CLUSTERS))
PARKING_PLACE = up_to(PARKED_JOBS - 1)
JOB_CHANNELS = up_to(LANE_ROWS)
JOB_CHANNELS_LOG2 = up_to(log2(LANE_ROWS))


class KeptBits(NamedTuple):
    """The bits that one build's registers need of the shapes above, which ports keep in full."""

    group: int
    channel: int
    row: int
    column: int
    steps: int
    weights: int
    stride: int  # in values
    stream: int  # a position in a stream of coefficients
    core: int
    core_count: int
    pass_channels: int
    core_start: int  # from a pass's first channel to that of one core

    @classmethod
    def of(cls, config: Config) -> "KeptBits":
        names = ("groups", "cin", "hin", "win", "result_row", "kernel_size")
        bits = (COMPACT_BITS[x] if config.compact else FIELDS[x].width for x in names)
        *extents, stride_bytes, stream = bits
        steps, cores = COMPACT_STEP_BITS if config.compact else STEPS.width, config.cores
        weights = steps + CORE_CHANNELS.width
        in_pass = up_to(cores * _MOST_IN_PASS).width
        of_cores = (cores - 1).bit_length(), cores.bit_length(), in_pass, in_pass * (cores > 1)
        return cls._make((*extents, steps, weights, stride_bytes - 1, stream, *of_cores))
