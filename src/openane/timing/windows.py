"""What it costs source DMA to bring the inputs under each tile of a task for the cores."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from openane.isa.config import REMEMBERED_SETS
from openane.isa.task import Task
from openane.timing.tiles import Grid, Setting, Tiling, halo, packed_channels
from openane.timing.traffic import SAMPLED, Route, Span, cut


class Reads(NamedTuple):
    """Steps of source DMA for all the inputs of one output channel."""

    fetching: float
    empty: float
    """Those for spans that lie wholly in the padding."""
    fresh: float
    """Those of `fetching` that use the bus or L2's port, as no recent line has their values."""


class _Windows(NamedTuple):
    """The spans that tiles ask for. Rows and columns outside the input are padding."""

    left: np.ndarray
    """For each column of tiles, where each span of a row starts."""
    lengths: np.ndarray
    rows: np.ndarray
    """For each row of tiles, the rows of input that it may ask for."""
    is_wanted: np.ndarray
    """Whether it does: the last row of tiles may be shorter."""


def window_reads(setting: Setting, tile: Tiling, grid: Grid, source: Route) -> Reads:
    task, config, _ = setting
    left, lengths, rows, is_wanted = _windows(setting, tile, grid)
    hin, win = (1, task.hin * task.win) if tile.is_flat else (task.hin, task.win)
    start = np.maximum(left, 0)
    counts = np.maximum(np.minimum(left + lengths, win) - start, 0)
    is_inside = is_wanted & (rows >= 0) & (rows < hin)
    if source.in_runs:
        is_kept = left.shape[1] * rows.shape[1] <= REMEMBERED_SETS and not task.unicast
        together = source.view.interleave if is_kept else 1
        pieces = fresh = source.shared_pieces(start.ravel(), counts.ravel(), together)
    else:
        pieces = fresh = source.pieces(task.cin, hin, start.ravel(), counts.ravel())
        if source.uses_bus:
            fresh = pieces * source.fresh_share(_sample(task, tile, start, counts, rows[is_inside]))
        if task.replicates and not config.compact:  # a step for the padding at either end
            pieces = pieces + ((left < 0).astype(int) + (left + lengths > win)).ravel()
    pieces = np.maximum(pieces, counts.ravel() > 0)

    rows_inside = np.count_nonzero(is_inside)
    all_spans = np.count_nonzero(is_wanted) * np.count_nonzero(lengths)
    empty_spans = all_spans - rows_inside * np.count_nonzero(pieces)
    planes = -(-task.summed_planes // (1 if tile.is_flat else packed_channels(task, config)))
    return Reads(
        fetching=planes * rows_inside * pieces.sum(),
        empty=float(planes * empty_spans),
        fresh=planes * rows_inside * fresh.sum(),
    )


def _windows(setting: Setting, tile: Tiling, grid: Grid) -> _Windows:
    task, config, _ = setting
    kh, kw = task.window
    if tile.is_flat:
        ends = grid.widths[:, None] + halo(task)
        before = np.arange(0, ends.max(), config.staged_values)
        left = grid.x[:, None] - task.py * task.win - task.px + before
        lengths = np.clip(ends - before, 0, config.staged_values)
        return _Windows(left, lengths, np.zeros((1, 1), int), np.ones((1, 1), bool))
    below = np.arange(0, (tile.height - 1) * task.sy + kh, task.sy if kh == 1 else 1)
    rows = grid.y[:, None] * task.sy - task.py + below
    is_wanted = below < (grid.heights[:, None] - 1) * task.sy + kh
    left = grid.x[:, None] * task.sx - task.px
    if config.compact:  # every tile's rows are as long, and come in parts
        before, lengths = cut((tile.width - 1) * task.sx + kw, config.tile_values)
        return _Windows(left + before, np.tile(lengths, (len(left), 1)), rows, is_wanted)
    return _Windows(left, (grid.widths[:, None] - 1) * task.sx + kw, rows, is_wanted)


def _sample(
    task: Task, tile: Tiling, start: np.ndarray, counts: np.ndarray, rows: np.ndarray
) -> Iterator[Span]:
    """The first spans that are asked for, from the middle of the plane on."""
    columns = range(len(start) // 2, len(start))
    channels = range(min(SAMPLED, task.summed_planes * tile.together))
    window = rows[: (tile.height - 1) * task.sy + task.kh].tolist()
    for column, channel, row in product(columns, channels, window):
        for x, count in zip(start[column].tolist(), counts[column].tolist(), strict=True):
            yield channel, row, x, count
