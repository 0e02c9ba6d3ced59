"""A model of the cycles that our RTL takes, with the simulated memory's default timing.

It follows the RTL's own division of the work (docs/architecture.md). Its constants are the lengths
of the RTL's pipelines; benchmarks/cycle_model.py measures its error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from openane.isa.coefficients import TABLE_HALFWORDS, has_pass_data, passes, stored_steps
from openane.isa.config import LANE_ROWS, ROW_VALUES, TILE_ROWS, TILE_WIDTHS, Config
from openane.isa.program import Program
from openane.isa.task import Nonlinear, Place, Post, Task, TaskType
from openane.isa.traffic import SAMPLED, Route
from openane.isa.views import operands, round_up

MEMORY_LATENCY = 100
M1_BYTES_PER_CYCLE = 60

_ROUND_TRIP = MEMORY_LATENCY + 6
_DESCRIPTOR_DELAY = MEMORY_LATENCY + 12
_KEEP_DELAY = 12
_NEURAL_START, _NEURAL_END, _TABLE_DELAY, _TABLE_SWITCH = 20, 21, 15, 3
_PLANAR_DELAY, _REDUCE_DELAY, _INVERSE_STEPS = 35, 4, 15
_PASS_DELAY, _SCALE_DELAY, _IDLE_ROUND = 3, 7, 15
_JOBS_AHEAD = 8
_MODELLED_GROUPS = 16


@dataclass(frozen=True)
class TaskEstimate:
    """`bound` is what takes longest: "compute", "memory", "input", "output" or "latency"."""

    cycles: int
    compute_cycles: int
    memory_bytes: int
    bound: str


class _Phase(NamedTuple):
    """A phase's length, and how long each of the parts that work side by side is busy in it."""

    cycles: float
    compute: float = 0
    memory: float = 0
    input: float = 0
    output: float = 0


def memory_bandwidth(config: Config) -> int:
    """Bytes a cycle, for reads and writes together."""
    return min(M1_BYTES_PER_CYCLE, config.bus_bytes)


def estimate_program(program: Program, config: Config) -> list[TaskEstimate]:
    """Each task's estimate, with the wait for its descriptor, fetched during the task before."""
    estimates, hidden = [], 0
    for _, words, task in program.descriptors:
        alone = estimate_task(task, config)
        wait = max(0, _DESCRIPTOR_DELAY + words - hidden)
        bound = "latency" if wait > alone.cycles else alone.bound
        estimates.append(replace(alone, cycles=alone.cycles + wait, bound=bound))
        hidden = alone.cycles
    return estimates


@lru_cache(maxsize=4096)
def estimate_task(task: Task, config: Config) -> TaskEstimate:
    """From the moment that the task's descriptor is there. Stream sizes are used if it has them."""
    phases = [_keeping(task, config)] if task.source1_place == Place.KEEP else []
    phases += _Cores(task, config).rounds() if task.is_neural else [_planar(task, config)]
    total = _Phase(*map(float, np.sum(phases, axis=0)))
    shares = {**total._asdict(), "latency": total.cycles / 2}
    bound = max(list(shares)[1:], key=shares.__getitem__)
    memory_bytes = round(total.memory * memory_bandwidth(config))
    return TaskEstimate(round(total.cycles), round(total.compute), memory_bytes, bound)


def _cut(length: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    starts = np.arange(0, length, step)
    return starts, np.minimum(step, length - starts)


def _walk(route: Route, shape: tuple[int, int, int, int], width: int) -> float:
    """Steps to go through a whole tensor in spans of `width`."""
    groups, channels, rows, columns = shape
    return groups * channels * rows * route.pieces(channels, rows, *_cut(columns, width)).sum()


def _beat_cycles(config: Config) -> float:
    return config.bus_bytes / memory_bandwidth(config)


def _keeping(task: Task, config: Config) -> _Phase:
    source, copy = (Route.of(task, "source1", config, fetched=each) for each in (True, False))
    sizes = zip("chw", (task.cin, task.hin, task.win), strict=True)
    channels, rows, columns = (1 if axis in source.repeats else size for axis, size in sizes)
    reads, writes = (
        _walk(r, (task.groups, channels, rows, columns), ROW_VALUES) for r in (source, copy)
    )
    memory = reads * _beat_cycles(config)
    return _Phase(_ROUND_TRIP + _KEEP_DELAY + max(memory, writes), memory=memory, input=writes)


def _planar(task: Task, config: Config) -> _Phase:
    shape, width = (task.groups, task.cin, task.hin, task.win), config.result_width
    *sources, result = (Route.of(task, each, config) for each in operands(task))
    has_gain = task.task_type == TaskType.OFFSET_GAIN
    if has_gain:
        sources[1] = replace(sources[1], repeats="w")
    reads = [_walk(each, shape, ROW_VALUES) for each in sources]
    chunks = task.groups * task.cin * task.hin * -(-task.win // width)
    steps = chunks + (reads[1] if has_gain else 0)
    reads[-1] *= 1 + has_gain

    _, channels, rows, columns = stored = (*shape[:2], 1, 1) if task.reduces else shape
    results = task.groups * channels * rows * -(-columns // width)
    writes = _walk(result, stored, width)
    sample = range(min(channels, SAMPLED)), range(min(rows, SAMPLED)), range(min(columns, 256))
    beats = result.written_beats(*sample) * np.prod(stored) / np.prod(list(map(len, sample)))
    inverts = task.post in (Post.RECIPROCAL, Post.RSQRT)
    if result.uses_bus and (inverts or max(steps, *reads) > 4 * results):
        beats = writes  # results come too slowly to be merged

    fetched = sum(count for count, each in zip(reads, sources, strict=True) if each.uses_bus)
    parts = {
        "compute": max(steps, results * _INVERSE_STEPS * inverts),
        "memory": (fetched + beats) * _beat_cycles(config),
        "input": max(*reads, sum(reads) - fetched),
        "output": writes,
    }
    delay = _PLANAR_DELAY + task.reduces * (_REDUCE_DELAY + width.bit_length() - 1)
    delay += _ROUND_TRIP * (bool(fetched) + result.uses_bus)
    return _Phase(delay + max(parts.values()), **parts)


class Tiling(NamedTuple):
    """The channels that a core works on at once, and the rows and columns of a tile."""

    channels: int
    height: int
    width: int


def tiling_of(task: Task, config: Config) -> Tiling:
    """What the RTL chooses for a task for the cores."""
    lanes = 1 if task.unicast else next(passes(task)).lanes
    channels = min(LANE_ROWS, 1 << (lanes - 1).bit_length())
    positions = config.lanes // channels if task.convolves else config.pool_lanes
    widths = [min(width, positions) for width in reversed(TILE_WIDTHS)]
    fitting = [width for width in widths if (width - 1) * task.sx + task.kw <= ROW_VALUES]

    def cost(each: Tiling) -> int:
        tiles = -(-task.wout // each.width) * -(-task.hout // each.height)
        return tiles * max(task.kh * task.kw, min(task.sy, task.kh) * (each.height - 1) + task.kh)

    return min((Tiling(channels, min(TILE_ROWS, positions // w), w) for w in fitting), key=cost)


class _Sweep(NamedTuple):
    """One job for each tile, all for the same channels."""

    busy: _Phase
    first_job: float
    last_readout: float


class _Cores:
    def __init__(self, task: Task, config: Config) -> None:
        self.task, self.config, self.tiling = task, config, tiling_of(task, config)
        self.source, self.result = (Route.of(task, each, config) for each in operands(task))
        (x, self.widths), (y, self.heights) = (
            _cut(task.wout, self.tiling.width),
            _cut(task.hout, self.tiling.height),
        )
        self.tiles = len(x) * len(y)
        self.steps = task.summed_channels * task.kh * task.kw + (task.bias_mode & task.convolves)
        self._count_reads(x, y)
        chunks, counts = _cut(task.wout, min(self.tiling.width, config.result_width))
        pieces = self.result.pieces(task.cout, task.hout, chunks, counts)
        self.row_writes = np.bincount(chunks // self.tiling.width, pieces)
        self._sweeps: dict[tuple[int, int], _Sweep] = {}

    def _count_reads(self, x: np.ndarray, y: np.ndarray) -> None:
        task, left = self.task, x * self.task.sx - self.task.px
        right = np.minimum(left + (self.widths - 1) * task.sx + task.kw, task.win)
        start = np.maximum(left, 0)
        pieces = self.source.pieces(task.cin, task.hin, start, np.maximum(right - start, 0))
        step = task.sy if task.kh == 1 else 1
        below = np.arange(0, (self.tiling.height - 1) * task.sy + task.kh, step)
        rows = y[:, None] * task.sy - task.py + below
        wanted = below < (self.heights[:, None] - 1) * task.sy + task.kh
        inside = np.count_nonzero(wanted & (rows >= 0) & (rows < task.hin))
        fetched = task.summed_channels * inside * pieces.sum()
        empty = np.count_nonzero(wanted) * len(x) - inside * np.count_nonzero(pieces)
        self.read_steps = fetched + task.summed_channels * empty
        self.read_beats = fetched * self.source.uses_bus

    def _sweep(self, channels: int, cores: int) -> _Sweep:
        if (channels, cores) not in self._sweeps:
            task, tile = self.task, self.tiling
            writes = channels * np.outer(self.heights, self.row_writes)
            spans = channels * np.outer(self.heights, -(-self.widths // self.config.result_width))
            switches = _TABLE_SWITCH * cores * (task.nonlinear == Nonlinear.TABLE and cores > 1)
            readout = np.maximum(spans + 1 + switches, writes)
            # The next job's sums wait for this one's readout, but for no more than that.
            jobs = np.maximum(self.steps, spans + 1 + switches).sum()
            together = min(channels, tile.channels * (cores if self._is_dense else 1))
            left = range(0, task.wout, tile.width)
            blocks = [range(x, min(x + tile.width, task.wout)) for x in {*left[:2], left[-1]}]
            rows = range(min(tile.height, task.hout))
            beats = sum(self.result.written_beats(range(together), rows, b) for b in blocks)
            share = beats / (together * len(rows) * sum(map(len, blocks)))
            beats = min(writes.sum(), share * channels * task.hout * task.wout)
            memory = (self.read_beats + beats) * _beat_cycles(self.config)
            cycles = max(
                jobs + _SCALE_DELAY * task.scale_mode, writes.sum(), self.read_steps, memory
            )
            busy = _Phase(cycles, self.steps * self.tiles, memory, self.read_steps, readout.sum())
            first = max(
                self.steps,
                max(self.read_steps, self.read_beats * _beat_cycles(self.config)) / self.tiles,
            )
            last = max(
                readout[-1, -1], beats / writes.sum() * writes[-1, -1] * _beat_cycles(self.config)
            )
            self._sweeps[channels, cores] = _Sweep(busy, first, last)
        return self._sweeps[channels, cores]

    @property
    def _is_dense(self) -> bool:
        """Whether neighbouring cores' channels follow each other in a job."""
        return next(passes(self.task)).lanes <= self.tiling.channels

    def _passes(self, number: int) -> Iterator[tuple[list[_Sweep], int, int]]:
        """Each pass of one group in this round: its sweeps, its cores and their words of KMem."""
        task, at_once = self.task, self.tiling.channels
        for each in passes(task):
            mine = min(
                each.channels - number * self.config.cores * each.lanes,
                self.config.cores * each.lanes,
            )
            if mine <= 0:
                continue
            full, rest = divmod(mine, each.lanes)
            if task.unicast:
                sweeps = [self._sweep(1, 1)] * mine
            else:
                sweeps = []
                for done in range(0, min(each.lanes, mine), at_once):
                    partial = min(at_once, max(0, rest - done))
                    channels = full * min(at_once, each.lanes - done) + partial
                    sweeps.append(self._sweep(channels, full + bool(partial)))
            sections = (task.scale_mode + task.bias_mode) * round_up(each.lanes, LANE_ROWS)
            values = sections + round_up(stored_steps(task) * each.lanes, LANE_ROWS)
            yield sweeps, full + bool(rest), values // LANE_ROWS * has_pass_data(task)

    def rounds(self) -> list[_Phase]:
        count = -(-(1 << self.task.active_ne) // self.config.cores)
        dealt = [list(self._passes(number)) for number in range(count)]
        words = self.task.groups * sum(cores * size for each in dealt for _, cores, size in each)
        tables = 2 * TABLE_HALFWORDS * (self.task.nonlinear == Nonlinear.TABLE)
        sizes = zip(self.task.kernel_size, self.task.kernel_enable, strict=True)
        stored = sum(size - tables for size, enabled in sizes if enabled)
        word_bytes = stored / words if stored > 0 and words else 2 * LANE_ROWS
        return [self._round(each, word_bytes, tables) for each in dealt]

    def _round(
        self, group: list[tuple[list[_Sweep], int, int]], word_bytes: float, tables: int
    ) -> _Phase:
        if not group:
            return _Phase(_IDLE_ROUND)
        task, bandwidth = self.task, memory_bandwidth(self.config)
        capacity = self.config.kmem_bytes // 2 // LANE_ROWS
        now = _NEURAL_START + _ROUND_TRIP * self.source.uses_bus
        loaded = bus_free = _ROUND_TRIP + tables * group[0][1] / bandwidth
        table_ready = loaded + TABLE_HALFWORDS // LANE_ROWS + _TABLE_DELAY if tables else 0
        busy, ends = np.zeros(len(_Phase._fields)), [0.0]
        asked, size_before, last_job = 0.0, 0, 0.0
        for _ in range(min(task.groups, _MODELLED_GROUPS)):
            for sweeps, cores, size in group:
                work, jobs = (
                    _Phase(*np.sum([s.busy for s in sweeps], axis=0)),
                    len(sweeps) * self.tiles,
                )
                copies = jobs if size > capacity else 1
                fetch = copies * cores * size * word_bytes / bandwidth
                end = now + max(work.cycles, _PASS_DELAY + jobs)
                if size:
                    first_job = sweeps[0].first_job
                    load = max(copies * (size + 4), fetch + work.memory / jobs * copies)
                    load += (copies - 1) * _ROUND_TRIP
                    crowded = max(0, min(1, (size + size_before - capacity) / size))
                    loaded = max(
                        max(loaded, asked) + load, (now - last_job + crowded * load) * (crowded > 0)
                    )
                    rest = (work.cycles - first_job) * (copies == 1)
                    end = max(
                        end,
                        max(loaded, _ROUND_TRIP + cores * word_bytes / bandwidth + first_job)
                        + rest,
                    )
                bus_free += fetch + work.memory
                end = max(end, bus_free - sweeps[-1].last_readout * self.result.uses_bus)
                last_job = work.cycles / jobs
                asked = max(asked, end - (_JOBS_AHEAD + 1) * last_job)
                busy += work._replace(memory=work.memory + fetch)
                now, size_before = end, size
            ends.append(now)

        modelled = len(ends) - 1
        now += (task.groups - modelled) * (ends[-1] - ends[modelled // 2]) / -(-modelled // 2)
        first, last = group[0][0][0], group[-1][0][-1]
        if table_ready:
            now += max(0, table_ready - (_NEURAL_START + first.first_job)) * (
                not has_pass_data(task) and not self.source.uses_bus
            )
        # The sweeps allow each job the longer of its sum and its readout; at the ends, both count.
        now += min(first.first_job, last.last_readout) + _NEURAL_END + _TABLE_DELAY * bool(tables)
        now += _ROUND_TRIP * self.result.uses_bus
        return _Phase(*(busy * task.groups / modelled))._replace(cycles=now)
