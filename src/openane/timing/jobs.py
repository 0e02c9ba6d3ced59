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
from openane.isa.table_record import TABLE_HALFWORDS
from openane.isa.task import Nonlinear, TaskType
from openane.timing.tiles import Grid, Setting, plane_of, tiling_of
from openane.timing.traffic import SAMPLED, Phase, Route, Span, beat_cycles
from openane.timing.windows import window_reads

_TABLE_SWITCH = 4  # cycles for the finisher to take up another core's table
_SERIAL_TABLE = 52  # cycles for a result through a compact engine's table
_SERIAL_BIAS = 18  # and for one with an accumulator bias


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
        self._grid = grid = Grid.of(task, self.tiling)
        self.tiles = len(grid.x) * len(grid.y)
        self.steps = task.summed_planes * prod(task.window) + (task.bias_mode & task.convolves)
        self._reads = window_reads(setting, self.tiling, grid, self.source)
        # The spans of a row of results, and the tile that each is in
        parts = np.arange(0, self.tiling.width, config.result_width)
        self._tile_of, part = np.nonzero(parts < grid.widths[:, None])
        self._starts = grid.x[self._tile_of] + parts[part]
        self._counts = np.minimum(grid.widths[self._tile_of] - parts[part], config.result_width)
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
        """The weights' bytes over what they would be without zeros left out, or masks."""
        task = self.task
        if not (task.convolves and task.sparse and task.kernel_enable[0]):
            return 1
        dense = task.groups * sum(n * weight_bytes(task, each.lanes) for each, n in self._kinds)
        return min(17 / 16, (task.kernel_size[0] - self.head_bytes) / dense)

    def _result_sample(self) -> Iterator[Span]:
        """The spans of the first job's results, for a few channels."""
        is_first = self._tile_of == 0
        spans = list(
            zip(self._starts[is_first].tolist(), self._counts[is_first].tolist(), strict=True)
        )
        channels, rows = range(min(SAMPLED, self.task.cout)), range(self._grid.heights[0])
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
        rows = channels * self._grid.heights[:, None]
        writes = rows * self._moves(self.result, in_a_row) * (not self.setting.by_plane)
        readout = self._readout_cycles(rows * np.bincount(self._tile_of), table_changes)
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

    def _readout_cycles(self, spans: np.ndarray, table_changes: int) -> np.ndarray:
        """For each tile, given its spans of results."""
        if self.config.compact:
            has_bias = bool(self.task.accumulator_bias)
            each = 1 + _SERIAL_TABLE * self.has_table + _SERIAL_BIAS * has_bias
            return spans * each + (each == 1)  # the next job waits until the readout is idle
        switching = _TABLE_SWITCH * table_changes * (self.has_table and not self.config.gates)
        is_once_a_sweep = self.setting.takes_turns and self.tiling.together == 1
        return spans + (switching / self.tiles if is_once_a_sweep else switching)

    def _sweep_reads(self, channels: int, rows: np.ndarray) -> tuple[float, float]:
        """The steps of the busier source DMA or of L2's port, and the beats that are fetched."""
        task, follower = self.task, self.setting.follower
        readers = channels // task.phases if task.unicast else 1
        steps = readers * (self._reads.fetching + self._reads.empty)
        steps += (self.tiling.together - readers) * task.summed_planes * self.tiles * task.kh
        fetched, on_port = (readers * self._reads.fresh * x for x in _uses(self.source))
        for other in self.setting.other_sources:
            moves = (rows * self._moves(other, 1)).sum()
            moves *= 1 + bool(follower and follower.task_type == TaskType.OFFSET_GAIN)
            fresh = moves * other.fresh_share(self._result_sample())
            fetched, on_port = np.add([fetched, on_port], np.multiply(_uses(other), fresh))
            steps = max(steps, moves)
        return max(steps, on_port), fetched

    def _beats_per_result(self, channels: int) -> float:
        """When neighbours in one beat are merged, from the first two tiles and the last."""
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
