"""Tasks for a convolution or pooling step: its addresses, its bands and its coefficients."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from openane.compiler.backend.allocation import Allocation
from openane.compiler.backend.layout import Layout
from openane.compiler.backend.steps import Windowed, fp16_bits
from openane.compiler.backend.tiling import best_tiling
from openane.compiler.weights import scaled_weights
from openane.isa.coefficients import pack_streams, place_streams
from openane.isa.config import Config
from openane.isa.task import CORES, Task
from openane.isa.views import View, view_fields


def windowed_tasks(
    step: Windowed, allocation: Allocation, spare_l2: range, config: Config
) -> Iterator[Task]:
    source, result = step.sources[0], step.result
    (_, groups, cin, hin, win), (_, _, cout, hout, wout) = source.shape, result.shape
    task = replace(step.task, groups=groups, cin=cin, hin=hin, win=win)
    task = replace(
        task, cout=cout, hout=hout, wout=wout, neural_transpose=int(result.stride(4) > 1)
    )
    places: dict[str, Any] = view_fields("source1", _view(source, allocation))
    places |= view_fields("result", _view(result, allocation))
    task = replace(task, **places)

    arrays = {}
    if step.conv is not None:
        scaled = scaled_weights(step.conv)
        arrays = {"weights": scaled.weights, "biases": scaled.biases, "scales": scaled.scales}
        stretch = step.curve.stretch if step.curve else 1.0
        task = replace(
            task,
            bias_mode=int(scaled.biases is not None),
            scale_mode=int(scaled.scales is not None),
            post_scale=fp16_bits(scaled.post_scale * stretch, "a scale"),
        )
    is_dealt = len(step.sources) > 1
    tiling = best_tiling(task, spare_l2, config, keep_split=is_dealt)
    task = tiling.task
    if is_dealt:
        task = _with_run_time_streams(task, step.sources[1], allocation)
    else:
        streams = pack_streams(task, table=step.table, **arrays)
        task = place_streams(task, streams, allocation.constants)
    for source_at, result_at in zip(source.offsets(0), result.offsets(0), strict=True):
        yield from replace(tiling, task=task).tasks(2 * source_at, 2 * result_at)


def _view(layout: Layout, allocation: Allocation) -> View:
    """Columns that are not next to each other make a transposed tensor."""
    _, group, channel, row, column = (2 * layout.stride(axis) for axis in range(5))
    return View(*allocation.address(layout), group, column if column > 2 else channel, row)


def _with_run_time_streams(task: Task, streams: Layout, allocation: Allocation) -> Task:
    (bar, start), (cores, size) = allocation.address(streams), streams.shape
    assert bar is not None
    unused = (0,) * (CORES - cores)
    return replace(
        task,
        kernel_bar=bar,
        kernel_enable=(1,) * cores + unused,
        kernel_offset=tuple(start + 2 * offset for offset in streams.offsets(0)) + unused,
        kernel_size=(2 * size,) * cores + unused,
    )
