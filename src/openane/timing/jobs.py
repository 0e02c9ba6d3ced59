"""What the jobs of a task for the cores cost each part of the engine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from openane.isa.coefficients import (
    WORD_VALUES,
    has_pass_data,
    palette_bytes,
    passes,
    step_slots,
    stored_steps,
    weight_bytes,
)
from openane.isa.config import REMEMBERED_SETS
from openane.isa.table_record import TABLE_HALFWORDS
from openane.isa.task import Nonlinear, TaskType
from openane.timing.tiles import Setting, halo, packed_channels, plane_of, tiling_of
from openane.timing.traffic import SAMPLED, Phase, Route, Span, beat_cycles, cut

_TABLE_SWITCH = 4
_SERIAL_TABLE, _SERIAL_BIAS = 52, 18


class Sweep(NamedTuple):
    """One job for each tile, all for the same channels. `fetching` is memory's time for inputs."""

    busy: Phase
    fetching: float
    first_job: float
    last_readout: float


class Pass(NamedTuple):
    """A round's share of `times` equal passes. The last three are for one core."""

    times: int
    sweeps: list[Sweep]
    cores: int
    lanes: int
    words: int
    """Of KMem."""
    stream_bytes: float


class Jobs:
    """A task's passes, each as the time that its jobs keep the lanes, memory and the DMAs busy."""

    def __init__(self, setting: Setting) -> None:
        task, config, _ = setting
        self.setting, self.task, self.config = setting, task, config
        self.tiling = tiling_of(setting)
        self.source, self.result = Route.of(task, "source1", config), setting.result
        self.has_table = task.nonlinear == Nonlinear.TABLE
        self.head_bytes = 2 * TABLE_HALFWORDS * self.has_table + palette_bytes(task)
        self._plane = plane_of(task, self.tiling)
        self._x, self._widths = cut(self._plane[1], self.tiling.width)
        self._y, self._heights = cut(self._plane[0], self.tiling.height)
        self.tiles = len(self._x) * len(self._y)
        self.steps = task.summed_planes * prod(task.window) + (task.bias_mode & task.convolves)
        self._fetched, self._empty, self._fresh = self._reads()
        # The spans of a row of results, and the tile that each is in
        parts = np.arange(0, self.tiling.width, config.result_width)
        self._tile_of, part = np.nonzero(parts < self._widths[:, None])
        self._starts = self._x[self._tile_of] + parts[part]
        self._counts = np.minimum(self._widths[self._tile_of] - parts[part], config.result_width)
        whole = next(passes(task))
        times, rest = divmod(task.cout, whole.channels)
        self._kinds = [(whole, times), *((x, 1) for x in passes(replace(task, cout=rest)))]
        self._sweep = cache(self._new_sweep)

    def passes(self, number: int) -> Iterator[Pass]:
        """Those of one group that round `number` has a share in."""
        task, cores, shrinkage = self.task, self.config.cores, self._sparse_shrinkage()
        for each, times in self._kinds:
            mine = range(number * cores, min((number + 1) * cores, each.cores))
            if not (shares := tuple(len(each.channels_of(core)) for core in mine)):
                continue
            sections = (task.scale_mode + task.bias_mode) * has_pass_data(task)
            lanes = each.lanes * task.phases
            weights = stored_steps(task) * step_slots(task, each.lanes)
            words = sections * -(-lanes // WORD_VALUES) + -(-weights // WORD_VALUES)
            stored = sum(map(each.lanes_of, mine)) / len(mine) / each.lanes
            size = 2 * sections * lanes + weight_bytes(task, each.lanes) * shrinkage
            yield Pass(
                times, list(self._sweeps(shares)), len(mine), each.lanes, words, size * stored
            )

    def _sweeps(self, shares: tuple[int, ...]) -> Iterator[Sweep]:
        """Those of a pass in which the cores have so many channels."""
        phases, tile, takes_turns = self.task.phases, self.tiling, self.setting.takes_turns
        at_once, size = tile.channels // phases, tile.together if takes_turns else len(shares)
        for done, first in product(range(0, shares[0], at_once), range(0, len(shares), size)):
            busy = [min(at_once, x - done) for x in shares[first : first + size] if x > done]
            if busy:
                is_one_job = self.task.convolves or not self.setting.turns
                in_a_row = sum(busy if is_one_job else shares) if shares[0] <= at_once else busy[0]
                yield self._sweep(sum(busy) * phases, len(busy) * (len(shares) > 1), in_a_row)

    def _sparse_shrinkage(self) -> float:
        task = self.task
        if not (task.convolves and task.sparse and task.kernel_enable[0]):
            return 1
        dense = task.groups * sum(n * weight_bytes(task, each.lanes) for each, n in self._kinds)
        return min(17 / 16, (task.kernel_size[0] - self.head_bytes) / dense)

    def _windows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each column of tiles, where its spans start and how long they are; and for each row
        of tiles, the rows that they are in and whether each is wanted."""
        task, (kh, kw), tile = self.task, self.task.window, self.tiling
        if tile.is_flat:
            ends = self._widths[:, None] + halo(task)
            before = np.arange(0, ends.max(), self.config.staged_values)
            left = self._x[:, None] - task.py * task.win - task.px + before
            lengths = np.clip(ends - before, 0, self.config.staged_values)
            return left, lengths, np.zeros((1, 1), int), np.ones((1, 1), bool)
        below = np.arange(0, (tile.height - 1) * task.sy + kh, task.sy if kh == 1 else 1)
        rows = self._y[:, None] * task.sy - task.py + below
        wanted = below < (self._heights[:, None] - 1) * task.sy + kh
        left = self._x[:, None] * task.sx - task.px
        if self.config.compact:  # every tile's rows are as long, and come in parts
            length, part = (tile.width - 1) * task.sx + kw, self.config.tile_values
            before, lengths = cut(length, part)
            return left + before, np.tile(lengths, (len(left), 1)), rows, wanted
        return left, (self._widths[:, None] - 1) * task.sx + kw, rows, wanted

    def _reads(self) -> tuple[float, float, float]:
        """For one output channel's inputs: steps of source DMA that fetch, that fetch nothing, and
        that use the bus or L2's port."""
        task, source, (left, lengths, rows, wanted) = self.task, self.source, self._windows()
        hin, win = (1, task.hin * task.win) if self.tiling.is_flat else (task.hin, task.win)
        start = np.maximum(left, 0)
        counts = np.maximum(np.minimum(left + lengths, win) - start, 0)
        is_inside = wanted & (rows >= 0) & (rows < hin)
        if source.in_runs:
            is_kept = left.shape[1] * rows.shape[1] <= REMEMBERED_SETS and not task.unicast
            together = source.view.interleave if is_kept else 1
            fresh = source.shared_pieces(start.ravel(), counts.ravel(), together)
            pieces = np.maximum(fresh, counts.ravel() > 0)
        else:
            pieces = fresh = source.pieces(task.cin, hin, start.ravel(), counts.ravel())
            if source.uses_bus:
                fresh = pieces * source.fresh_share(self._sample(start, counts, rows[is_inside]))
            edges = (left < 0).astype(int) + (left + lengths > win)
            edges *= not self.config.compact
            pieces = np.maximum(pieces + edges.ravel() * task.replicates, counts.ravel() > 0)
        inside, spans = np.count_nonzero(is_inside), np.count_nonzero(lengths)
        empty = np.count_nonzero(wanted) * spans - inside * np.count_nonzero(pieces)
        packed = 1 if self.tiling.is_flat else packed_channels(task, self.config)
        summed = -(-task.summed_planes // packed)
        return summed * inside * pieces.sum(), float(summed * empty), summed * inside * fresh.sum()

    def _sample(self, start: np.ndarray, counts: np.ndarray, rows: np.ndarray) -> Iterator[Span]:
        """The first spans that are asked for, from the middle of the plane on."""
        task, middle = self.task, len(start) // 2
        channels = min(SAMPLED, task.summed_planes * self.tiling.together)
        window = rows[: (self.tiling.height - 1) * task.sy + task.kh].tolist()
        for tile, channel, row in product(range(middle, len(start)), range(channels), window):
            for x, count in zip(start[tile].tolist(), counts[tile].tolist(), strict=True):
                yield channel, row, x, count

    def _result_sample(self) -> Iterator[Span]:
        """The spans of the first job's results, for a few channels."""
        is_first = self._tile_of == 0
        spans = list(
            zip(self._starts[is_first].tolist(), self._counts[is_first].tolist(), strict=True)
        )
        channels, rows = range(min(SAMPLED, self.task.cout)), range(self._heights[0])
        if self.setting.turns:
            return ((channel, y, *span) for y, span, channel in product(rows, spans, channels))
        return ((channel, y, *span) for channel, y, span in product(channels, rows, spans))

    def _moves(self, route: Route, in_a_row: int) -> np.ndarray:
        """For each column of tiles, the pieces in one row of one channel of such a tensor."""
        x, count = self.task.ox * self._starts, self.task.ox * (self._counts - 1) + 1
        if route.in_runs:
            pieces = route.shared_pieces(x, count, in_a_row)
        else:
            pieces = route.pieces(self.task.cout, self._plane[0], x, count)
        return np.bincount(self._tile_of, pieces)

    def _new_sweep(self, channels: int, table_changes: int, in_a_row: int) -> Sweep:
        """`in_a_row` neighbouring channels leave together, where that matters."""
        task, beat = self.task, beat_cycles(self.config)
        rows, clusters = channels * self._heights[:, None], self.tiling.together
        spans = rows * np.bincount(self._tile_of)
        writes = rows * self._moves(self.result, in_a_row) * (not self.setting.by_plane)
        switching = _TABLE_SWITCH * table_changes * (self.has_table and not self.config.gates)
        is_once = self.setting.takes_turns and clusters == 1
        readout = spans + (switching / self.tiles if is_once else switching)
        if self.config.compact:
            each = 1 + _SERIAL_TABLE * self.has_table + _SERIAL_BIAS * bool(task.accumulator_bias)
            readout = spans * each + (each == 1)  # the next job waits until the readout is idle
        written = self._beats_per_result(channels) * channels * task.hout * task.wout
        beats = min(writes.sum(), written)

        read_steps, fetched = self._sweep_reads(channels, rows)
        memory = (fetched + beats) * beat
        pause = self.config.compact and task.convolves  # in which the lanes clear their sums
        # A job's sums wait for the readout of the job before; the other parts have long queues.
        jobs = np.maximum(self.steps + pause, readout).sum() + task.scale_mode
        cycles = max(jobs, writes.sum(), read_steps, memory)
        output = np.maximum(readout, writes)
        return Sweep(
            Phase(cycles, self.steps * self.tiles, memory, read_steps, output.sum()),
            fetched * beat,
            max(self.steps, max(read_steps, fetched * beat) / self.tiles),
            max(output[-1, -1], writes[-1, -1] * beats / max(writes.sum(), 1) * beat),
        )

    def _sweep_reads(self, channels: int, rows: np.ndarray) -> tuple[float, float]:
        """The steps of the busier source DMA or of L2's port, and the beats that are fetched."""
        task, follower = self.task, self.setting.follower
        readers = channels // task.phases if task.unicast else 1
        steps = readers * (self._fetched + self._empty)
        steps += (self.tiling.together - readers) * task.summed_planes * self.tiles * task.kh
        fetched, on_port = (readers * self._fresh * x for x in _uses(self.source))
        for other in self.setting.other_sources:
            moves = (rows * self._moves(other, 1)).sum()
            moves *= 1 + bool(follower and follower.task_type == TaskType.OFFSET_GAIN)
            fresh = moves * other.fresh_share(self._result_sample())
            fetched, on_port = np.add([fetched, on_port], np.multiply(_uses(other), fresh))
            steps = max(steps, moves)
        return max(steps, on_port), fetched

    def _beats_per_result(self, channels: int) -> float:
        task, tile, (height, width) = self.task, self.tiling, self._plane
        if task.phases > 1:  # a span has one phase, so its neighbours come apart from it
            return 1
        cores_adjoin = next(passes(task)).lanes <= tile.channels
        together = range(channels if cores_adjoin else min(channels, tile.channels))
        if self.setting.turns and not task.convolves:
            together = range(next(passes(task)).channels)
        left, rows = range(0, width, tile.width), range(min(tile.height, height))
        blocks = [range(x, min(x + tile.width, width)) for x in {*left[:2], left[-1]}]
        beats = sum(self.result.written_beats(together, rows, block) for block in blocks)
        return beats / (len(together) * len(rows) * sum(map(len, blocks)))


def _uses(route: Route) -> tuple[bool, bool]:
    """Whether it is read over the bus, and through L2's port."""
    return route.uses_bus, not route.uses_bus and not route.is_chained
