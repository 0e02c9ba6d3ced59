"""The tile that the RTL chooses for a task, and the chunks in which it takes the sums."""

from typing import NamedTuple

import numpy as np

from openane.isa.coefficients import passes, step_slots, stored_steps
from openane.isa.config import (
    CHUNK_DOUBLINGS,
    LANE_ROWS,
    LONGEST_FLAT_WINDOW,
    PACKED_PITCHES,
    TILE_WIDTHS,
    WEIGHED_CHANNELS,
    Candidate,
    Config,
)
from openane.isa.task import FIELDS, Element, Place, Task
from openane.isa.views import operands
from openane.timing.traffic import Route, cut


class Tiling(NamedTuple):
    """The channels that a core works on at once, and the rows and columns of a tile.

    `pitch` is the positions from one of its rows to the next. A flat tile counts each plane as one
    row. `together` cores have inputs of their own at a time, if the cores take turns.
    """

    channels: int
    height: int
    width: int
    pitch: int
    is_flat: bool
    together: int


class Grid(NamedTuple):
    """Where each column and each row of tiles starts in a plane of the output, and its size."""

    x: np.ndarray
    widths: np.ndarray
    y: np.ndarray
    heights: np.ndarray

    @classmethod
    def of(cls, task: Task, tile: Tiling) -> "Grid":
        rows, columns = plane_of(task, tile)
        return cls(*cut(columns, tile.width), *cut(rows, tile.height))


class Setting(NamedTuple):
    """A task for the cores, and the planar task that it is chained to, if any."""

    task: Task
    config: Config
    partner: Task | None = None

    @property
    def follower(self) -> Task | None:
        """The planar task that takes its results."""
        return self.partner if self.task.feeds_chain else None

    @property
    def by_plane(self) -> bool:
        """Whether each plane must be finished before the next, as it is reduced."""
        return bool(self.follower and self.follower.reduces)

    @property
    def takes_turns(self) -> bool:
        """Whether the cores work one after another, and not on the same inputs at once."""
        return bool(self.task.unicast or self.by_plane)

    @property
    def result(self) -> Route:
        return Route.of(self.follower or self.task, "result", self.config)

    @property
    def other_sources(self) -> list[Route]:
        """What the follower reads beside the chain."""
        if not self.follower:
            return []
        routes = (Route.of(self.follower, x, self.config) for x in operands(self.follower)[:-1])
        return [each for each in routes if not each.is_chained]

    @property
    def turns(self) -> bool:
        """Whether its results pass the corner turn."""
        return self.result.in_runs and not self.by_plane


def tiling_of(setting: Setting) -> Tiling:
    """As hdl/neural/tile_search.py chooses."""
    task, config, _ = setting
    lanes = (1 if setting.takes_turns else next(passes(task)).lanes) * task.phases
    may_flatten, turns = config.flat_tiles and _may_flatten(setting), setting.turns
    most = min(LANE_ROWS, 1 << (lanes - 1).bit_length())
    is_depthwise = task.convolves and task.unicast and not setting.by_plane
    together = min(config.cluster_count, 1 << task.active_ne) if is_depthwise else 1

    def shape(candidate: Candidate) -> Tiling | None:
        if candidate.halves_channels and (most <= task.phases or turns):
            return None
        channels, is_narrow = most >> candidate.halves_channels, turns and not task.convolves
        positions = config.result_width if is_narrow else config.pool_lanes
        positions = config.lanes // channels if task.convolves else positions
        if candidate.is_flat:
            width = min(config.flat_positions, positions)
            fits = may_flatten and width + halo(task) <= LONGEST_FLAT_WINDOW * config.staged_values
            return Tiling(channels, 1, width, width, True, together) if fits else None
        pitch = min(TILE_WIDTHS[candidate.layout], positions)
        fitting = (config.staged_values - task.window[1]) // task.sx + 1
        height = 1 if is_narrow else min(config.tile_rows, positions // pitch)
        tile = Tiling(channels, height, min(pitch, fitting), pitch, False, together)
        return tile if pitch <= fitting or config.wide_paths else None

    tiles = filter(None, map(shape, reversed(config.tile_candidates)))
    return min(tiles, key=lambda tile: _cost(setting, tile, lanes))


def halo(task: Task) -> int:
    """How much longer a flat tile's inputs are than the tile."""
    return (task.kh - 1) * task.win + task.kw - 1


def packed_channels(task: Task, config: Config) -> int:
    """How many input channels one staged row has, unless the tile is flat."""
    is_raw = task.source1_type == Element.FP16 or task.int8_mode
    is_pointwise = task.convolves and not task.unicast and task.window == (1, 1)
    is_inside = not (task.px or task.replicates) and (task.wout - 1) * task.sx < task.win
    pitch, is_in_l2 = task.source1_l2_channel // 2, task.source1_place in (Place.L2, Place.KEEP)
    is_packed = is_in_l2 and pitch in PACKED_PITCHES and task.win <= pitch
    may_pack = config.packs_channels and is_raw and is_pointwise and is_inside
    return config.staged_values // pitch if may_pack and is_packed else 1


def plane_of(task: Task, tile: Tiling) -> tuple[int, int]:
    """The output's rows and columns, as the tiles see them."""
    return (1, task.hout * task.wout) if tile.is_flat else (task.hout, task.wout)


def _may_flatten(setting: Setting) -> bool:
    task, config, _ = setting
    if not task.convolves or (task.sx, task.sy, task.phases, task.replicates) != (1, 1, 1, 0):
        return False
    if (task.hin, task.hout, task.kh, task.py) == (1, 1, 1, 0):
        return True
    is_same = task.px < task.kw <= task.win == task.wout and task.py < task.kh
    is_small = max(task.hin, task.hout) * task.win >> FIELDS["win"].width == 0
    if not (is_same and is_small) or task.reads_chain or setting.by_plane:
        return False
    routes = [Route.of(task, "source1", config), setting.result, *setting.other_sources]
    return all(each.adjoins(task.wout) for each in routes)


def _cost(setting: Setting, tile: Tiling, lanes: int) -> int:
    """The RTL's own rough figure for a pass: the longer of its sums and its readouts."""
    task, config, _ = setting
    (kh, kw), (rows, columns) = task.window, plane_of(task, tile)
    across, reads = -(-columns // tile.width), min(task.sy, kh) * (tile.height - 1) + kh
    tiles = across * -(-rows // tile.height)
    if not config.weighs_tiles:
        return tiles * max(kh * kw, reads)
    beat, is_far = config.bus_bytes // 2, task.source1_place == Place.MEMORY
    if tile.is_flat:
        run = tile.width + halo(task)
        reads = -(-run // config.staged_values) + run // beat * is_far
    elif is_far:
        reads *= ((tile.width - 1) * task.sx + kw - 1) // beat + 1 + (kw > 1)
    else:
        reads //= packed_channels(task, config)
    summed = min(task.summed_planes, WEIGHED_CHANNELS)
    summing = tiles * max(kh * kw, reads * tile.together) * summed
    cores = tile.together if setting.takes_turns else min(config.cores, 1 << task.active_ne)
    spans = rows * max(across, -(-columns // config.result_width))
    return max(summing, spans * tile.channels * cores) * -(-lanes // tile.channels)


def chunks_of(setting: Setting, lanes: int, *, is_first: bool) -> list[int]:
    """Input channels in each chunk of a pass of so many lanes, as hdl/neural/chunker.py has it.

    `is_first` is for a round's first block.
    """
    task, config, _ = setting
    left, chunks = task.summed_planes, []
    if not (config.parking and task.convolves) or setting.takes_turns:
        return [left]
    weights = stored_steps(task) // left * step_slots(task, lanes)
    most = config.chunk_values >> (weights - 1).bit_length()
    length = max(1, most >> CHUNK_DOUBLINGS * is_first)
    while most and left >= length + min(2 * length, most):
        chunks.append(length)
        left, length = left - length, min(2 * length, most)
    return [*chunks, left]
