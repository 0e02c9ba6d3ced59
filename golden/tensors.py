"""Moving tensors between arrays and a memory of halfwords."""

from collections.abc import Iterator

import numpy as np

from openane.isa.views import Shape, View


def strided(memory: np.ndarray, view: View, shape: Shape) -> Iterator[tuple[slice, np.ndarray]]:
    """Windows onto `memory`, one for each interleaved lane, with the channels that each holds.

    `memory` has one element of any type for each halfword, and `view.offset` counts from its start.
    """
    groups, channels, rows, columns = shape
    steps = (view.group // 2, view.channel // 2, view.row // 2, view.interleave)
    strides = tuple(step * memory.itemsize for step in steps)
    for lane in range(min(view.interleave, channels)):
        size = (groups, len(range(lane, channels, view.interleave)), rows, columns)
        start = (view.offset // 2 + lane) * memory.itemsize
        window = np.ndarray(size, memory.dtype, memory, start, strides)
        yield slice(lane, None, view.interleave), window


def gather(memory: np.ndarray, view: View, shape: Shape) -> np.ndarray:
    values = np.empty(shape, memory.dtype)
    for channels, window in strided(memory, view, shape):
        values[:, channels] = window
    return values


def scatter(memory: np.ndarray, view: View, values: np.ndarray) -> None:
    for channels, window in strided(memory, view, values.shape):
        window[...] = values[:, channels]
