"""Tasks for a convolution or pooling step: its addresses, its bands and its coefficients."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from openane.compiler.backend.allocation import Address, Allocation, likely_address
from openane.compiler.backend.elementwise_tasks import Form, chained_fields, placed_task
from openane.compiler.backend.layout import CHAIN, Layout
from openane.compiler.backend.loops import Loop
from openane.compiler.backend.steps import Step, Windowed, fp16_bits
from openane.compiler.backend.tiling import best_tiling, moved, tiling_cycles
from openane.compiler.backend.weights import Weights, scaled_weights
from openane.compiler.limits import MAX_BLOCK_STEPS
from openane.isa.coefficients import pack_streams, stored_steps
from openane.isa.config import Config
from openane.isa.task import CORES, Task
from openane.isa.views import View, operands, view_fields


def windowed_cycles(step: Windowed, config: Config) -> float:
    """The estimate if its tensors are where they are likely to be, and its weights plain."""
    task, partner = _placed(step, likely_address(config), config)
    has_streams = _has_run_time_streams(task, step)
    task = replace(task, kernel_place=int(has_streams and config.l2_kernels))
    tiling = best_tiling(task, partner, range(config.l2_bytes // 4), config, keep_split=has_streams)
    return step.result.shape[0] * tiling_cycles(tiling, config)


def windowed_tasks(
    step: Windowed, allocation: Allocation, spare_l2: range, config: Config
) -> Iterator[Task]:
    task, partner = _placed(step, allocation.address, config, allocation.is_in_place(step))
    task, arrays = _with_weights(task, step, config)
    density = np.count_nonzero(arrays["weights"]) / arrays["weights"].size if task.sparse else 1.0
    has_streams = _has_run_time_streams(task, step)
    tiling = best_tiling(task, partner, spare_l2, config, keep_split=has_streams, density=density)
    task = tiling.task
    if has_streams:
        task = _with_run_time_streams(task, step.sources[1], allocation)
    elif task.is_neural:
        streams = pack_streams(task, table=step.table, **arrays)
        task = allocation.with_streams(task, streams)
    own, other = _item_starts(step), _item_starts(step.partner or step)
    for shifts, partner_shifts in zip(own, other, strict=True):
        item = replace(tiling, task=moved(task, shifts))
        item = replace(item, partner=partner and moved(partner, partner_shifts))
        for tasks in item.bands():
            yield from tasks


def _has_run_time_streams(task: Task, step: Windowed) -> bool:
    """Whether its coefficients are another step's result, as in a product of two tensors."""
    return task.is_neural and len(step.sources) > 1


def _with_weights(task: Task, step: Windowed, config: Config) -> tuple[Task, dict[str, np.ndarray]]:
    """The task with the fields for the form of its constant weights, if any, and their arrays."""
    if step.conv is None:
        return task, {}
    scaled = scaled_weights(step.conv)
    if not config.compression or not _blocks_fit(task, scaled):
        scaled = scaled.expanded()
    arrays = scaled.arrays
    stretch = step.curve.stretch if step.curve and not task.gated else 1.0
    fields: dict[str, Any] = {
        "bias_mode": int("biases" in arrays),
        "scale_mode": int("scales" in arrays),
        "post_scale": fp16_bits(scaled.post_scale * stretch, "a scale"),
        **scaled.fields,
    }
    task = replace(task, **fields)
    if "block_scales" in arrays:  # with eight lanes, the field counts steps
        task = replace(task, ocg=3, block_octets=_block_steps(task, scaled))
    return task, arrays


def _operands(step: Step) -> list[Layout]:
    return [*step.sources[: 1 + step.task.has_source2], step.result]


def _item_starts(step: Step) -> Iterator[tuple[int, ...]]:
    """For each item, the bytes from the first item of each operand."""
    return zip(*([2 * start for start in x.offsets(0)] for x in _operands(step)), strict=True)


def _placed(
    step: Windowed, address: Address, config: Config, is_in_place: bool = False
) -> tuple[Task, Task | None]:
    """Its task and its partner's for the first item, whole, and without coefficients."""
    task, result = step.task, step.result
    (_, groups, _, hin, win), (*_, hout, wout) = step.sources[0].shape, result.shape
    hout, wout = (hin, win) if task.reduces else (hout // task.oy, wout // task.ox)
    fields: dict[str, Any] = {"groups": groups, "hin": hin, "win": win, "hout": hout, "wout": wout}
    fields["neural_transpose" if task.is_neural else "planar_transpose"] = int(result.stride(4) > 1)
    for operand, layout in zip(operands(task), _operands(step), strict=True):
        is_chained = layout.storage is CHAIN
        fields |= (
            chained_fields(operand) if is_chained else view_fields(operand, _view(layout, address))
        )
    if step.partner is None:
        return replace(task, **fields), None
    layouts = _operands(step.partner)
    sizes = enumerate(step.partner.result.shape)
    _, *slots = (Loop(size, tuple(x.stride(axis) for x in layouts)) for axis, size in sizes)
    form = Form.of(step.partner, address, is_in_place)
    return replace(task, **fields), placed_task(form, slots, config)


def _block_steps(task: Task, scaled: Weights) -> int:
    return int(stored_steps(task) // scaled.arrays["block_scales"].shape[1])


def _blocks_fit(task: Task, scaled: Weights) -> bool:
    if "block_scales" not in scaled.arrays:
        return True
    return task.phases == 1 and _block_steps(task, scaled) <= MAX_BLOCK_STEPS


def _view(layout: Layout, address: Address) -> View:
    """Columns that are not next to each other make a transposed tensor."""
    _, group, channel, row, column = (2 * layout.stride(axis) for axis in range(5))
    return View(*address(layout), group, column if column > 2 else channel, row)


def _with_run_time_streams(task: Task, streams: Layout, allocation: Allocation) -> Task:
    (bar, start), (cores, size) = allocation.address(streams), streams.shape
    unused = (0,) * (CORES - cores)
    return replace(
        task,
        kernel_bar=bar or 0,
        kernel_place=int(bar is None),
        kernel_enable=(1,) * cores + unused,
        kernel_offset=tuple(start + 2 * offset for offset in streams.offsets(0)) + unused,
        kernel_size=(2 * size,) * cores + unused,
    )
