"""What the blocks of the neural engine know about the task that is running."""

from typing import Any

from amaranth import Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from openane.hdl import shapes
from openane.hdl.lib.bits import ceil_shift, log2, small_product, smaller
from openane.hdl.lib.signals import named, registered
from openane.isa import rules
from openane.isa.config import LONGEST_FLAT_WINDOW, Config
from openane.isa.task import CORES

FLAT_WINDOW = shapes.up_to(LONGEST_FLAT_WINDOW * shapes.LONGEST_SPAN)

Surroundings = wiring.Signature(
    {
        "by_plane": Out(1),  # finish each output plane before the next, for a chained reduction
        "rows_adjoin": Out(1),  # in every tensor, each row goes straight on into the next
        "turns": Out(1),  # the result passes the corner turn
    }
)
"""`by_plane` is steady from the cycle before the reset ends, and the others two cycles later."""

Plan = wiring.Signature(
    {
        "ready": Out(1),
        "convolves": Out(1),
        "has_pass_data": Out(1),  # see isa.coefficients
        "summed_channels": Out(shapes.CHANNEL),  # or pairs of them, in INT8 mode
        "takes_turns": Out(1),  # a job is for one output channel of one core in each cluster
        "clusters_log2": Out(shapes.CLUSTERS_LOG2),  # of those that have inputs of their own
        "channels_first": Out(1),  # the readout gives a span for all channels before the next span
        "tiles_last": Out(1),  # and the jobs go through a pass's channels before the next tile
        "phases_log2": Out(2),  # of an upsampled output
        "window_rows": Out(shapes.KERNEL_HEIGHT),  # see Task.window
        "window_columns": Out(shapes.KERNEL_WIDTH),
        "phase_rows": Out(shapes.KERNEL_HEIGHT),  # the stored size of one stride phase of a kernel
        "phase_columns": Out(shapes.KERNEL_WIDTH),
        "stored_taps": Out(shapes.TAPS),
        "stored_steps": Out(shapes.STEPS),
        "channel_bits": Out(shapes.JOB_CHANNELS_LOG2),  # log2 of a core's channels in a job
        "layout": Out(shapes.TILE_LAYOUT),  # positions between one tile row and the next
        "tile_width": Out(shapes.TILE_WIDTH),
        "window_width": Out(shapes.TILE_WIDTH),  # in a compact engine: inputs under a tile's row
        "tile_height": Out(shapes.TILE_HEIGHT),
        "packed_log2": Out(3),  # of the input channels that lie side by side in a staged row
        "is_flat": Out(1),  # each plane counts as one long row
        "wraps": Out(1),  # and so taps can reach round the end of a real row
        "rows": Out(shapes.ROW),  # of the output, as the tiles see it
        "columns": Out(shapes.COLUMN),
        "source_rows": Out(shapes.ROW),
        "source_columns": Out(shapes.COLUMN),
        "halo": Out(FLAT_WINDOW),  # how much longer a flat tile's inputs are than the tile
        "lead": Out(FLAT_WINDOW),  # and how much earlier they start
    }
)


def phase_taps_of(config: Config, plan: Any) -> Value:
    """The stored taps in one stride phase of a kernel."""
    return small_product(plan.phase_rows, plan.phase_columns, in_logic=config.compact)


def taps_in_phase(m: Module, name: str, size: Any, stride: Any, phase: Any) -> Any:
    """How many of a kernel's `size` rows or columns are `phase` more than a multiple of stride."""
    even = registered(m, f"even_{name}", Mux(stride[1], (size + 1)[1:], size))
    return Mux(phase, size[1:], even)


def has_blocks(task: Any) -> Any:
    return rules.convolving(task) & (task.block_octets != 0)


def lanes_of_pass(task: Any, channels_left: Any) -> Any:
    """Output channels for each core in the pass that starts with this many left."""
    needed = smaller(1 << task.ocg, ceil_shift(channels_left, task.active_ne))
    return Mux(has_blocks(task), 1 << task.ocg, needed)[: shapes.CORE_CHANNELS.width]


def long_cores_of_pass(m: Module, task: Any, channels_left: Any) -> Any:
    """How many cores take all those lanes, if the others take one fewer. Otherwise all 16."""
    each = named(m, "whole_lanes", channels_left >> task.active_ne)
    rest = named(m, "spare_channels", channels_left[: shapes.CORE.width] & ~(-1 << task.active_ne))
    stores_spares = has_blocks(task) | task.format1_stream
    is_uneven = (each != 0) & (each >> task.ocg == 0) & (rest != 0) & ~stores_spares
    return Mux(is_uneven, rest[: shapes.CORE.width], CORES)


def staged_rows(config: Config, values: Any) -> Value:
    """How many rows of the staging ring a run of at least one value takes."""
    return (values + config.staged_values - 1)[log2(config.staged_values) :]
