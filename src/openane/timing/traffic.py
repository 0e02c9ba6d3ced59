"""What the parts of the cycle model share: memory's timing, and the cost of moving tensors."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from openane.isa.config import RECENT_LINES, Config
from openane.isa.task import Place, Task, TaskType
from openane.isa.views import Operand, View, is_int8, is_transposed, l2_view_of, view_of

_BEATS_UNDER_WAY = 128
SAMPLED = 32
"""Rows or channels that are enough to meet every alignment within a bus beat."""


class Phase(NamedTuple):
    """A stretch of time, and how long each of the parts that work side by side is busy in it."""

    cycles: float
    compute: float = 0
    memory: float = 0
    input: float = 0
    output: float = 0

    @classmethod
    def total(cls, phases: Sequence["Phase"]) -> "Phase":
        """Of phases that follow each other."""
        return cls(*map(float, np.sum(phases, axis=0)))

    @property
    def latency(self) -> float:
        """The cycles in which even the busiest part waits."""
        return self.cycles - max(self.compute, self.memory, self.input, self.output)


def memory_bandwidth(config: Config) -> int:
    """Bytes a cycle, for reads and writes together."""
    return min(config.memory_bandwidth, config.bus_bytes)


def round_trip(config: Config) -> int:
    """Memory's latency, with the engine's own ports."""
    return config.memory_latency + 6


def sustained_rate(config: Config) -> float:
    """Beyond some latency, a DMA cannot have enough beats under way to use the bandwidth."""
    return min(memory_bandwidth(config), _BEATS_UNDER_WAY * config.bus_bytes / round_trip(config))


def beat_cycles(config: Config) -> float:
    return config.bus_bytes / sustained_rate(config)


def cut(length: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The start and the length of each piece."""
    starts = np.arange(0, length, step)
    return starts, np.minimum(step, length - starts)


Span = tuple[int, int, int, int]
"""A channel, a row, a first column and a count."""


@dataclass(frozen=True)
class Route:
    """The way between one operand and the engine. Buffers are taken to start on a bus beat."""

    view: View
    transposed: bool
    config: Config
    is_int8: bool
    is_chained: bool = False
    repeats: str = ""
    """The axes, of "chw", along which it is broadcast."""
    in_runs: bool = False
    """It passes the corner turn or, as a source, the deinterleaver."""

    @classmethod
    def of(cls, task: Task, operand: Operand, config: Config, *, fetched: bool = False) -> "Route":
        """A kept source is in L2, unless this is for the step in which it is `fetched`."""
        is_kept = operand == "source1" and task.source1_place == Place.KEEP and not fetched
        view = l2_view_of(task, operand) if is_kept else view_of(task, operand)
        repeats = "".join(a for a in "chw" if getattr(task, f"{operand}_broadcast_{a}", 0))
        if operand == "source2" and task.task_type == TaskType.OFFSET_GAIN:
            repeats = repeats.rstrip("hw") + "w"
        transposed = is_transposed(task, operand)
        is_chained = getattr(task, f"{operand}_place") == Place.CHAIN
        if operand == "result":
            fits = (
                view.interleave == 1 if transposed else 1 < view.interleave <= config.result_width
            )
            in_runs = fits and view.width > 1 and not (task.is_neural and task.ox > 1)
        else:
            is_plain = not (
                transposed or repeats.strip("h") or (task.is_neural and task.replicates)
            )
            in_runs = view.interleave > 1 and is_plain and not task.cin % view.interleave
        in_runs = bool(in_runs and config.corner_turn and not is_chained)
        return cls(view, transposed, config, is_int8(task, operand), is_chained, repeats, in_runs)

    @property
    def converts(self) -> bool:
        return self.is_int8 or self.view.width == 1

    @property
    def uses_bus(self) -> bool:
        return self.view.bar is not None

    @property
    def scatters(self) -> bool:
        return self.transposed or self.view.interleave > 1 or self.view.width == 1

    def adjoins(self, columns: int) -> bool:
        """Whether a row of so many columns goes on into the next as it goes on within itself."""
        view = self.view
        if self.repeats.strip("c") or view.width == 1 or (self.transposed and view.interleave > 1):
            return self.repeats.strip("c") == "hw"
        return view.row == columns * (view.channel if self.transposed else 2 * view.interleave)

    def pieces(self, channels: int, rows: int, x: np.ndarray, count: np.ndarray) -> np.ndarray:
        """For each span of a row, its mean steps over all rows. On the bus, a step is a beat."""
        beat = self.config.bus_bytes
        if self.is_chained:
            return np.zeros(len(count))
        if "w" in self.repeats:
            return np.minimum(count, 1).astype(float)
        if self.scatters:
            return count.astype(float)
        if not self.uses_bus:
            return np.asarray(np.ceil(count / self.config.tile_values))
        c, y = np.ogrid[: min(channels, SAMPLED), : min(rows, SAMPLED)]
        starts = np.broadcast_to(self._address(c, y, 0), (c.size, y.size)) % beat
        offsets, times = np.unique(starts, return_counts=True)
        beats = -(-((offsets[:, None] + 2 * x) % beat + 2 * count) // beat)
        return np.asarray(times @ beats / starts.size * (count > 0))

    def shared_pieces(self, x: np.ndarray, count: np.ndarray, together: int) -> np.ndarray:
        """Likewise if it is `in_runs`, and so many neighbouring channels come in a row."""
        view, config = self.view, self.config
        if self.transposed:
            together = min(together, config.result_width)
            each = self._run_pieces(np.array(2 * together), np.gcd(view.channel, 2 * together))
            return np.asarray(count * each / together)
        size = 2 * view.interleave
        step = np.gcd.reduce([view.row, view.channel, *(size * x)])
        runs = np.ceil(count * view.interleave / config.result_width)
        pieces = self._run_pieces(size * count, step) if self.uses_bus else runs
        return np.asarray(pieces * (count > 0) / min(together, view.interleave))

    def _run_pieces(self, size: np.ndarray, step: int) -> np.ndarray:
        """Mean pieces in a run of so many bytes that starts at any multiple of `step`."""
        beat = self.config.bus_bytes
        if not self.uses_bus:
            return np.ones_like(size)
        starts = np.arange(0, beat, np.gcd(step, beat)) + self.view.offset
        return np.asarray(np.mean([-(-(each % beat + size) // beat) for each in starts], axis=0))

    def fresh_share(self, spans: Iterable[Span]) -> float:
        """The share of pieces that must be read, and are not in a recent line, from a sample."""
        if not self.config.wide_paths or self.in_runs or self.is_chained:
            return 1.0
        reach = self.config.bus_bytes if self.uses_bus else 2 * self.config.tile_values
        lines: deque[int] = deque(maxlen=RECENT_LINES)
        pieces = fresh = 0
        for start, end in islice(self._runs(spans), 2 * SAMPLED):
            while start < end:
                first = start - start % reach if self.uses_bus else start
                stop = min(end, first + reach)
                if not any(line <= start and stop <= line + reach for line in lines):
                    lines.append(first)
                    fresh += 1
                pieces, start = pieces + 1, stop
        return fresh / pieces if pieces else 1.0

    def _runs(self, spans: Iterable[Span]) -> Iterable[tuple[int, int]]:
        """The first byte of each run of neighbours, and the one past its last."""
        for channel, row, x, count in spans:
            x, count = (0, min(count, 1)) if "w" in self.repeats else (x, count)
            length = 1 if self.scatters else max(count, 1)
            for column in range(x, x + count, length):
                start = self._address(channel, row, column)
                yield start, start + length * self.view.width

    def written_beats(self, channels: range, rows: range, columns: range) -> int:
        """Beats for a block written in storage order, where neighbours in one beat are merged."""
        if not self.uses_bus:
            return 0
        addresses = self._address(*np.ix_(channels, rows, columns))
        if self.in_runs:
            size = self.config.result_width if self.transposed else self.view.interleave
            sets = np.split(addresses, range(size, len(channels), size))
            addresses = np.concatenate([np.moveaxis(each, 0, -1).ravel() for each in sets])
        return 1 + int(np.count_nonzero(np.diff(addresses.ravel() // self.config.bus_bytes)))

    def _address(self, c: Any, y: Any, x: Any) -> Any:
        view, c, y = self.view, c * ("c" not in self.repeats), y * ("h" not in self.repeats)
        plane, column = (x, c) if self.transposed else (c >> self.is_int8, x)
        within_row = view.width * (column * view.interleave + plane % view.interleave)
        return view.offset + plane // view.interleave * view.channel + y * view.row + within_row
