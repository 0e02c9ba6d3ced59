"""The cycle model of tasks for the planar engine, and of the copy of a kept source."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from openane.isa.config import REMEMBERED_SETS, Config
from openane.isa.task import Post, Reduce, Task, TaskType
from openane.isa.views import Shape, operands
from openane.timing.traffic import SAMPLED, Phase, Route, Span, beat_cycles, cut, round_trip

# Lengths of the RTL's pipelines, in cycles
_DELAY = 50  # from the first work to its result
_REDUCE_DELAY, _POOL_DELAY, _TURN_DELAY = 9, 5, 12  # more for results that pass each unit
_INVERSE_STEPS = 15  # for a reciprocal or a reciprocal square root
_KEEP_DELAY = 20  # through the copier of a kept source
# With `serial_planar`
_RING_DELAY = 10  # more for results that pass the float ring
_RING_LAPS = 4  # for an element
_SERIAL_ELEMENT, _SERIAL_PLANE = 28, 13  # for an element of a reduction, and for its plane
_SERIAL_SUM = 272  # more for a plane that is summed
_AHEAD_OF_L2 = 15
"""Requests that a source in L2 takes while the other source waits for memory."""


def planar_span(task: Task, config: Config) -> int:
    """Most outputs of a row that are asked for together."""
    most = config.result_width if Route.of(task, "result", config).in_runs else config.tile_values
    if config.serial_planar or (config.compact and task.pools):
        return 1
    if not task.pools:
        return most
    return min(most, config.planar_pool_lanes, (config.row_values - task.kw) // task.sx + 1)


def planar_delay(task: Task, config: Config) -> float:
    """From the first work to its result, with the tensors in L2."""
    if config.serial_planar:
        return _DELAY + _RING_DELAY * (not task.reduces)
    return _DELAY + task.reduces * (_REDUCE_DELAY + config.result_width.bit_length() - 1)


def planar_phase(task: Task, config: Config) -> Phase:
    """A span is what a source is asked for at once, and a chunk what the lanes take at once."""
    shape, width = (task.groups, task.cout, task.hout, task.wout), config.result_width
    *sources, result = (Route.of(task, each, config) for each in operands(task))
    has_gain = task.task_type == TaskType.OFFSET_GAIN
    walk = _Walk(shape, planar_span(task, config), _channels_together(task, [*sources, result]))
    all_rows = math.prod(shape[:3])
    spans, chunks = all_rows * len(walk.starts), all_rows * int(np.ceil(walk.lengths / width).sum())
    if task.pools:
        reads = [_window_reads(task, sources[0], walk)]
        steps: float = max(chunks, spans * task.kh * -(-task.kw // config.planar_pool_taps))
    else:
        reads = [walk.reads(each, has_gain and each is sources[1]) for each in sources]
        # A row is gathered, piece by piece, only when the one before it has been used up.
        pieces = [x[0] - spans for x, each in zip(reads, sources, strict=True) if not each.converts]
        steps = chunks + max([spans * has_gain, *pieces])

    results = task.groups * task.cout if task.reduces else chunks
    lanes = _serial_cycles(task, config, chunks, sources) if config.serial_planar else chunks
    stored = (*shape[:2], 1, 1) if task.reduces else shape
    together = config.turned_channels if task.reduces else walk.together
    writes, beats = _Walk(stored, min(width, walk.width), together).writes(result)
    inverts = task.post in (Post.RECIPROCAL, Post.RSQRT)
    inverse_steps = _INVERSE_STEPS / (width if task.reduces and config.wide_paths else 1) * inverts
    most_read = max(pieces for pieces, _ in reads)
    if result.uses_bus and (inverse_steps > 4 or max(steps, most_read, lanes) > 4 * results):
        beats = writes  # results come too slowly to be merged

    fetched = sum(fresh for (_, fresh), each in zip(reads, sources, strict=True) if each.uses_bus)
    parts = {
        "compute": max(lanes, results * inverse_steps),
        "memory": (fetched + beats) * beat_cycles(config),
        "input": max(most_read, sum(x for _, x in reads) - fetched, steps * (steps > chunks)),
        "output": writes,
    }
    delay = planar_delay(task, config) + task.pools * (_POOL_DELAY + steps // spans)
    delay += round_trip(config) * (bool(fetched) + result.uses_bus)
    delay += result.in_runs * (_TURN_DELAY + min(width, stored[3]))
    return Phase(delay + max(parts.values()), **parts)


def _serial_cycles(task: Task, config: Config, elements: int, sources: list[Route]) -> int:
    cycles = elements * _RING_LAPS
    if task.reduces:
        plane = _SERIAL_PLANE + _SERIAL_SUM * (task.reduce == Reduce.SUM)
        cycles = elements * _SERIAL_ELEMENT + task.groups * task.cout * plane
    if len({each.uses_bus for each in sources}) > 1:
        # Both sources are asked together, and the one in L2 takes only a few requests ahead.
        cycles = max(cycles, elements * round_trip(config) // _AHEAD_OF_L2)
    return cycles


def keeping_phase(task: Task, config: Config) -> Phase:
    source, copy = (Route.of(task, "source1", config, fetched=each) for each in (True, False))
    planes = -(-task.cin // 2) if source.is_int8 else task.cin
    sizes = zip("chw", (planes, task.hin, task.win), strict=True)
    channels, rows, columns = (1 if axis in source.repeats else size for axis, size in sizes)
    together = config.turned_channels if source.in_runs else 1
    walk = _Walk((task.groups, channels, rows, columns), config.tile_values, together)
    (steps, fresh), (writes, _) = walk.reads(source), walk.writes(copy)
    memory, moves = fresh * beat_cycles(config), max(steps, writes)
    return Phase(round_trip(config) + _KEEP_DELAY + max(memory, moves), memory=memory, input=writes)


def _channels_together(task: Task, routes: list[Route]) -> int:
    """How many channels get each span before the next span does."""
    first, config = routes[0], routes[0].config
    has_short_rows = not first.uses_bus and not first.transposed
    has_short_rows &= bool(config.wide_paths) and first.view.channel < first.view.row
    is_wanted = config.corner_turn and (has_short_rows or any(each.in_runs for each in routes))
    return config.turned_channels if is_wanted and not task.reduces else 1


class _Walk:
    """A whole tensor in spans of `width`, each for `together` channels in a row."""

    def __init__(self, shape: Shape, width: int, together: int) -> None:
        self.shape, self.width, self.together = shape, width, min(together, shape[1])
        self.starts, self.lengths = cut(shape[3], width)

    def _steps(self, route: Route) -> float:
        _, channels, rows, _ = self.shape
        if route.in_runs:
            pieces = route.shared_pieces(self.starts, self.lengths, self.together)
        else:
            pieces = route.pieces(channels, rows, self.starts, self.lengths)
        return float(math.prod(self.shape[:3]) * pieces.sum())

    def reads(self, route: Route, has_gain: bool = False) -> tuple[float, float]:
        """Steps of source DMA, and those of them that use the bus or L2's port."""
        steps = self._steps(route) * (1 + has_gain)
        if route.in_runs:
            return max(steps, math.prod(self.shape[:3]) * len(self.starts)), steps
        return steps, steps * route.fresh_share(self._sample(has_gain))

    def writes(self, route: Route) -> tuple[float, float]:
        """Steps of destination DMA, and bus beats if neighbours come soon enough to be merged."""
        steps, (_, channels, rows, columns) = self._steps(route), self.shape
        if self.together > 1 and (rows > 1 or columns > self.width):
            sample = range(self.together), range(1), range(min(columns, self.width))
        else:
            sample = (
                range(min(channels, SAMPLED)),
                range(min(rows, SAMPLED)),
                range(min(columns, 256)),
            )
        beats = route.written_beats(*sample) * math.prod(self.shape) / math.prod(map(len, sample))
        return steps, steps * route.uses_bus if self.together > 1 and not route.in_runs else beats

    def _sample(self, has_gain: bool) -> Iterator[Span]:
        _, channels, rows, _ = self.shape
        spans = list(zip(self.starts.tolist(), self.lengths.tolist(), strict=True))[: 2 * SAMPLED]
        blocks = range(0, min(channels, 2 * SAMPLED), self.together)
        for block, y, (x, count) in product(blocks, range(min(rows, 2 * SAMPLED)), spans):
            for channel, row in product(range(self.together), (0, 1) if has_gain else (y,)):
                yield block + channel, row, x, count


def _window_reads(task: Task, source: Route, walk: _Walk) -> tuple[float, float]:
    """As `_Walk.reads`, for the rows under all windows. One in the padding takes a step too."""
    left = walk.starts * task.sx - task.px
    first = np.maximum(left, 0)
    counts = np.maximum(
        np.minimum(left + (walk.lengths - 1) * task.sx + task.kw, task.win) - first, 0
    )
    rows = task.groups * task.cin * task.hout * task.kh
    if source.config.compact:  # an element at a time
        return float(rows * task.wout * task.kw), float(rows * counts.sum())
    if source.in_runs:
        pieces = source.shared_pieces(
            first, counts, walk.together if task.kh <= REMEMBERED_SETS else 1
        )
    else:
        pieces = source.pieces(task.cin, task.hin, first, counts)
    spans = zip(first.tolist(), counts.tolist(), strict=True)
    places = product(range(min(task.hout, SAMPLED)), spans, range(walk.together), range(task.kh))
    sample = ((channel, y * task.sy + below, *span) for y, span, channel, below in places)
    share = source.fresh_share(sample)
    return float(rows * np.maximum(pieces, 1).sum()), float(rows * pieces.sum() * share)
