"""Passing a tensor that is larger than L2 between two neighbouring windowed steps, in bands."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from openane.compiler.backend.costs import total_cycles
from openane.compiler.backend.layout import Layout
from openane.compiler.backend.merging import private_tensors
from openane.compiler.backend.steps import Step, Windowed
from openane.compiler.backend.tiling import inputs_of
from openane.isa.config import TILE_ROWS, Config
from openane.isa.views import round_up

_ROWS, _COLUMNS = 3, 4
_SHARE_OF_L2 = 1 / 3
"""The rest is left for the tensors on either side."""
_MOST_BANDS = 64


def pass_in_bands(steps: Sequence[Step], config: Config) -> list[Step]:
    """The writer makes one band at a time, with the rows that the reader's window needs twice."""
    private, banded, waiting = private_tensors(steps), list[Step](), deque(steps)
    while waiting:
        writer = waiting.popleft()
        storage = writer.result.storage
        is_too_large = storage in private and 2 * storage.size > config.l2_bytes
        bands = _bands(writer, waiting[0], config) if waiting and is_too_large else None
        if bands and total_cycles(bands, config) < total_cycles([writer, waiting[0]], config):
            waiting.popleft()
            banded += bands
        else:
            banded.append(writer)
    return banded


def _bands(writer: Step, reader: Step, config: Config) -> list[Step] | None:
    written, read = writer.result, reader.sources[0]
    if not (_can_cut(writer) and _can_cut(reader)) or written.storage is not read.storage:
        return None
    if not all(
        x == Layout.dense(x.shape, storage=x.storage) and x.is_whole for x in (written, read)
    ):
        return None
    axis = _ROWS if reader.result.shape[_ROWS] > 1 else _COLUMNS
    unit = read.shape[_COLUMNS] if axis == _ROWS else 1
    # The writer has the reader's rows, or has each plane as one row.
    has_rows = axis == _ROWS and written.shape[_ROWS:] == read.shape[_ROWS:]
    if not has_rows and written.shape[_ROWS:] != (1, read.shape[axis] * unit):
        return None
    count = -(-2 * read.storage.size // int(config.l2_bytes * _SHARE_OF_L2))
    length = reader.result.shape[axis]
    size = round_up(-(-length // count), TILE_ROWS if axis == _ROWS else config.lanes)
    if count > min(_MOST_BANDS, length // TILE_ROWS):
        return None
    steps = []
    for start in range(0, length, size):
        second, (first_input, inputs) = _cut(reader, axis, start, min(size, length - start))
        if has_rows:
            first, _ = _cut(writer, _ROWS, first_input, inputs)
        else:
            first, _ = _cut(writer, _COLUMNS, first_input * unit, inputs * unit)
        band = Layout.dense(first.result.shape)
        seen = Layout.dense(second.sources[0].shape, storage=band.storage)
        steps += [replace(first, result=band), replace(second, sources=(seen,))]
    return steps


def _can_cut(step: Step) -> bool:
    is_plain = isinstance(step, Windowed) and step.partner is None and len(step.sources) == 1
    return (
        is_plain and step.task.phases == 1 and not step.task.reduces and step.result.shape[0] == 1
    )


def _cut(step: Step, axis: int, start: int, count: int) -> tuple[Step, tuple[int, int]]:
    """The step for some rows or columns of its result, and where and how many its inputs are."""
    task, source = step.task, step.sources[0]
    window = (task.sy, task.kh, task.py) if axis == _ROWS else (task.sx, task.kw, task.px)
    first, inputs, padding = inputs_of(start, count, *window, source.shape[axis])
    task = replace(task, py=padding) if axis == _ROWS else replace(task, px=padding)
    part, result = source.cut(axis, first, inputs), step.result.cut(axis, start, count)
    return replace(step, task=task, sources=(part,), result=result), (first, inputs)
