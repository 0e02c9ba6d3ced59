"""Steps for convolutions, pooling and products of two run-time matrices."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from openane.compiler.backend.costs import total_cycles
from openane.compiler.backend.layout import Layout, Storage, joined
from openane.compiler.backend.loops import Loop, nest
from openane.compiler.backend.planar_steps import planar_task
from openane.compiler.backend.schedule import Schedule
from openane.compiler.backend.steps import Windowed, neural_task
from openane.compiler.backend.tiling import best_split
from openane.compiler.ir.operations import Conv, Convert, MatMul, MaxPool, Planar, Shape, Sliding
from openane.compiler.limits import LONGEST_AXIS, largest_extents
from openane.isa.coefficients import GROUP_ALIGNMENT, passes
from openane.isa.config import Config
from openane.isa.task import Element, OpMode, Padding, Reduce, Task, TaskType
from openane.isa.views import round_up

_POSITION_AXES = (0, 2, 3)
_CHANNELS_FIRST = (1, 0, 2, 3)


def is_pointwise(op: Sliding) -> bool:
    """Whether each position stands alone, so that positions may be walked in any arrangement."""
    if isinstance(op, Convert):
        return not op.step.reduce
    if isinstance(op, Conv) and op.upsampling != (1, 1):
        return False
    kernel = op.weights.shape[2:] if isinstance(op, Conv) else op.kernel
    return kernel == op.strides == (1, 1) and op.pads == ((0, 0), (0, 0))


def core_order(op: Sliding) -> tuple[int, ...]:
    """The order of axes in which the cores read and write fastest."""
    return _CHANNELS_FIRST if is_pointwise(op) else (0, 1, 2, 3)


def feeds_cores(op: Sliding, x: Layout) -> bool:
    """The cores read only plain rows."""
    if not is_pointwise(op):
        return x.is_simple(1) and (not x.axes[3] or x.stride(3) == 1)
    moving = [axis for axis in _POSITION_AXES if x.axes[axis]]
    return len(x.axes[1]) <= 1 and (not moving or x.stride(moving[-1]) == 1)


def add_windowed(
    schedule: Schedule, op: Sliding, sources: list[Layout], shape: Shape, home: Layout | None
) -> Layout:
    """Returns the result, which is in `home` if the cores can write there."""
    xs = [x if feeds_cores(op, x) else schedule.plain(x, core_order(op)) for x in sources]
    if op.result:  # int8 is never copied or transposed, and every reader can take this order
        result = Layout.dense(shape, _CHANNELS_FIRST)
    else:
        result = home if home and _planes(op, xs, home) else Layout.dense(shape, core_order(op))
    planes = _planes(op, xs, result)
    assert planes is not None
    conv = op if isinstance(op, Conv) else None
    if conv and conv.weights.shape[2] == 1 < conv.strides[0]:
        # Skipping rows costs nothing, and saves the cores from loading them.
        planes[0] = planes[0].cut(2, 0, shape[2], conv.strides[0])
        op = replace(conv, strides=(1, conv.strides[1]))
    groups = conv.groups if conv and not conv.is_unicast else 1
    *read, target = (_grouped(each, groups) for each in planes)
    fields: dict[str, Any] = {"cin": read[0].shape[2], "cout": target.shape[2]}
    second = op.second if isinstance(op, Convert) else None
    for operand, stored in (("source1", op.source), ("source2", second), ("result", op.result)):
        if stored:
            fields |= {f"{operand}_type": int(Element.INT8), f"{operand}_zero": stored.zero & 0xFF}
            fields["cout" if operand == "result" else "cin"] = stored.channels // groups
    task, curve = replace(_task(op), **fields), None if isinstance(op, Convert) else op.curve
    schedule.steps.append(Windowed(schedule.layer, task, tuple(read), target, curve, conv))
    return result


def _task(op: Sliding) -> Task:
    if isinstance(op, Convert):
        return planar_task(op.step)
    fields: dict[str, Any] = {"sy": op.strides[0], "sx": op.strides[1]}
    fields |= {"py": op.pads[0][0], "px": op.pads[1][0]}
    if isinstance(op, MaxPool):
        fields |= {"kh": op.kernel[0], "kw": op.kernel[1], "padding_mode": int(Padding.LOWEST)}
        fields |= {"task_type": int(TaskType.POOL), "reduce": int(Reduce.MAXIMUM)}
        return replace(planar_task(Planar(post=op.curve)), **fields)
    _, summed, fields["kh"], fields["kw"] = op.weights.shape
    fields["oy"], fields["ox"] = op.upsampling
    if op.replicates and op.pads != ((0, 0), (0, 0)):
        fields |= {"padding_mode": int(Padding.REPLICATE), "replicates": 1}
    if op.is_unicast:
        fields |= {"unicast": 1, "unicast_cin": summed}
    return neural_task(OpMode.CONVOLVE, op.curve, **fields)


def _planes(op: Sliding, xs: list[Layout], y: Layout) -> list[Layout] | None:
    """Sources and result as a task walks them, or None if the cores cannot write that result."""
    layouts = [*xs, y]
    if is_pointwise(op):
        if (loops := nest([each.pick(_POSITION_AXES) for each in layouts])) is None:
            return None
        loops.sort(
            key=lambda loop: (loop.strides[0] != 1, op.result and loop.strides[-1] != 1, -loop.size)
        )
        columns, rows, *items = loops + [Loop(1, (0,) * len(layouts))] * (2 - len(loops))

        def walked(index: int, layout: Layout) -> Layout:
            n, h, w = (
                joined((loop.size, loop.strides[index]) for loop in group)
                for group in (items, [rows], [columns])
            )
            return replace(layout, axes=(n, layout.axes[1], h, w))

        *_, y = layouts = [walked(*each) for each in enumerate(layouts)]
    elif isinstance(op, Convert):  # a reduction is quicker along one long row
        rows_joined = [x.reshape((*x.shape[:2], 1, x.shape[2] * x.shape[3])) for x in xs]
        flat = [x for x in rows_joined if x and feeds_cores(op, x) and x.shape[3] <= LONGEST_AXIS]
        layouts = [*flat, y] if len(flat) == len(xs) else layouts
    is_writable = y.stride(3) <= 1 or y.stride(1) <= 1
    return layouts if is_writable and y.is_simple(1) else None


def _grouped(planes: Layout, groups: int) -> Layout:
    n, _, h, w = planes.axes
    channels, stride = planes.shape[1] // groups, planes.stride(1)
    split = joined([(groups, channels * stride)]), joined([(channels, stride)])
    return replace(planes, axes=(n, *split, h, w))


def add_matmul(
    schedule: Schedule, op: MatMul, a: Layout, b: Layout, home: Layout | None, config: Config
) -> Layout:
    """The rows of `a` become the coefficients of a 1x1 convolution over `b`."""
    (groups, rows, _), columns = a.shape, b.shape[2]
    if not a.is_simple():
        a = schedule.plain(a, a.order())
    if not b.is_simple() or (columns > 1 and b.stride(2) != 1):
        b = schedule.plain(b)
    fits = home is not None and home.is_simple() and min(home.stride(1), home.stride(2)) <= 1
    result = home if home and fits else Layout.dense((groups, rows, columns))
    most = largest_extents(config).groups
    for first in range(0, groups, most):
        count = min(most, groups - first)
        left, right, part = (x.cut(0, first, count) for x in (a, b, result))
        _add_products(schedule, op, left, right, part, config)
    return result


def _add_products(
    schedule: Schedule, op: MatMul, a: Layout, b: Layout, result: Layout, config: Config
) -> None:
    (groups, rows, depth), columns = a.shape, b.shape[2]
    task = neural_task(OpMode.CONVOLVE, None, op.scale * 2.0**-op.gain)
    task = replace(task, groups=groups, cin=depth, cout=rows, win=columns, wout=columns)
    if rows <= config.cores and _can_stream(a, op.gain):
        task = replace(task, active_ne=(rows - 1).bit_length())  # a row for each core needs no copy
    else:
        task = best_split(task, config, partial(_copy_cycles, a, op.gain, config))
    for part, first, streams in _with_streams(schedule, task, a, op.gain):
        source, target = (
            replace(x, axes=((), *x.axes[:2], (), x.axes[2]))
            for x in (b, result.cut(1, first, part.cout))
        )
        schedule.steps.append(Windowed(schedule.layer, part, (source, streams), target))


def _with_streams(
    schedule: Schedule, task: Task, a: Layout, gain: int
) -> Iterator[tuple[Task, int, Layout]]:
    """Tasks for some rows each, with the first of those and the streams that are made for it."""
    # Equal passes make equally long streams, which strides can describe. The rest goes apart.
    rest = task.cout % next(passes(task)).channels
    for first, count in ((0, task.cout - rest), (task.cout - rest, rest)):
        if count:
            part = replace(task, cout=count)
            streams = _streams(schedule, part, a.cut(1, first, count), gain)
            streams.storage.needs_memory |= not schedule.config.l2_kernels
            yield part, first, streams


def _copy_cycles(a: Layout, gain: int, config: Config, task: Task) -> float:
    trial = Schedule(config)
    list(_with_streams(trial, task, a, gain))
    return total_cycles(trial.steps, config)


def _streams(schedule: Schedule, task: Task, a: Layout, gain: int) -> Layout:
    """The matrix as [core][stream]: in place if each core takes one row, or else as a copy."""
    all_passes, (groups, rows, depth) = list(passes(task)), a.shape
    each, cores = all_passes[0], all_passes[0].cores
    if rows == cores and _can_stream(a, gain):
        return a.pick([1, 2])
    long_cores = cores - each.short_cores
    kinds = [(0, long_cores, each.lanes), (long_cores, each.short_cores, each.lanes - 1)]
    longest = round_up(len(all_passes) * depth * each.lanes, GROUP_ALIGNMENT // 2)
    storage = Storage(cores * groups * longest)
    for core, count, lanes in (kind for kind in kinds if kind[1]):
        group = round_up(len(all_passes) * depth * lanes, GROUP_ALIGNMENT // 2)
        digits = [(len(all_passes), depth * lanes), (count, groups * longest), (lanes, 1)]
        axes = joined([(groups, group)]), joined(digits), joined([(depth, lanes)])
        target = Layout(storage, core * groups * longest, axes)
        schedule.copy(a.cut(1, core * each.lanes, target.shape[1]), target, 2.0**gain)
    return Layout.dense((cores, groups * longest), storage=storage)


def _can_stream(a: Layout, gain: int) -> bool:
    """Whether each row of the matrix, as it lies, is a stream for one channel."""
    return a.shape[0] == 1 and not gain and (a.shape[2] == 1 or a.stride(2) == 1)
