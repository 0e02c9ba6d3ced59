"""Steps for element-wise nodes and reductions."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from openane.compiler.backend.layout import Layout
from openane.compiler.backend.loops import nest
from openane.compiler.backend.schedule import Schedule, constant
from openane.compiler.backend.steps import fp16_bits, fp32_bits
from openane.compiler.ir import curves
from openane.compiler.ir.constants import FP32_MAX, SMALLEST_NORMAL, is_exact, is_round, rounded
from openane.compiler.ir.operations import Affine, Planar
from openane.isa.tables import FP16_MAX
from openane.isa.task import PlanarMode, PlanarOp, Post, Reduce, Task, TaskType

_POSTS = {
    None: Post.NONE,
    curves.RELU: Post.NONE,  # it is one of `planar_modes`
    curves.RECIPROCAL: Post.RECIPROCAL,
    curves.RSQRT: Post.RSQRT,
}
_FEW_ELEMENTS = 256
"""So many can move one at a time in less than the overhead of another task."""


def add_planar(schedule: Schedule, op: Planar, sources: list[Layout], result: Layout) -> None:
    if op.combine != "offset_gain":
        schedule.elementwise(planar_task(op), sources, result)
        return
    x, pair = sources
    offset = pair.pick(range(1, len(pair.axes)))
    gain = replace(offset, offset=offset.offset + pair.stride(0))
    if _suits_offset_gain(x, offset, result):
        schedule.elementwise(planar_task(op), [x, offset, gain], result)
        return
    shifted = Layout.dense(result.shape, result.order())
    first = Planar("add", relu=op.relu, pre_scale=op.pre_scale, sign=op.sign)
    second = Planar("multiply", scale=op.scale, offset=op.offset, post=op.post)
    schedule.elementwise(planar_task(first), [x, offset], shifted)
    schedule.elementwise(planar_task(second), [shifted, gain], result)


def add_affine(schedule: Schedule, op: Affine, x: Layout, result: Layout) -> None:
    """Constants that vary are stored in the order in which the result is walked."""
    order, post = result.order(), curves.RELU if op.relu else None
    zero = np.zeros((1,) * len(order))

    def in_two_steps(first: Affine, second: Affine) -> None:
        between = Layout.dense(result.shape, order)
        add_affine(schedule, first, x, between)
        add_affine(schedule, replace(second, relu=op.relu), between, result)

    (factors, unit), shifts = _normalised(op.scale), _shifts(op)
    is_narrow = not ((np.abs(factors) < SMALLEST_NORMAL) & (factors != 0)).any()
    if op.is_uniform:
        planar = Planar(scale=op.scale.item(), offset=op.offset.item(), post=post)
        add_planar(schedule, planar, [x], result)
    elif op.offset.size == 1 and is_narrow:
        planar = Planar("multiply", scale=unit, offset=op.offset.item(), post=post)
        add_planar(schedule, planar, [x, constant(factors, order)], result)
    elif op.offset.size == 1:
        # Powers of two go half of the way, so what lies between is in range if both ends are.
        halves = np.ldexp(1.0, np.frexp(_bounded(op.scale))[1] // 2)
        in_two_steps(Affine(halves, zero), Affine(_bounded(op.scale) / halves, op.offset))
    elif op.scale.size == 1 and shifts is not None:
        planar = Planar("add", scale=op.scale.item(), post=post)
        add_planar(schedule, planar, [x, constant(shifts, order)], result)
    elif op.scale.size == 1 and is_exact(op.scale).all():
        planar = Planar("add", pre_scale=op.scale.item(), post=post)
        add_planar(schedule, planar, [x, constant(op.offset, order)], result)
    elif shifts is None:
        in_two_steps(Affine(op.scale, zero), Affine(zero + 1, op.offset))
    else:
        pair = constant(np.stack(np.broadcast_arrays(shifts, factors)))
        if is_narrow and _suits_offset_gain(x, pair.pick(range(1, len(order) + 1)), result):
            add_planar(schedule, Planar("offset_gain", scale=unit, post=post), [x, pair], result)
        else:
            in_two_steps(Affine(zero + 1, shifts), Affine(op.scale, zero))


def _bounded(scales: ArrayLike) -> np.ndarray:
    """Beyond these sizes, a scale makes every fp16 value infinite, or 0."""
    sizes = np.abs(scales)
    return np.asarray(
        np.where(sizes < 2.0**-42, 0, np.copysign(np.minimum(sizes, 2.0**42), scales))
    )


def _normalised(factors: np.ndarray) -> tuple[np.ndarray, float]:
    """Factors that use fp16's range, and the power of two that the float32 scale makes up."""
    factors = _bounded(factors)
    unit = 2.0 ** (int(np.frexp(np.abs(factors).max())[1]) - 15)
    return factors / unit, unit


@np.errstate(all="ignore")
def _shifts(op: Affine) -> np.ndarray | None:
    """For `scale * x + offset` as `(x + shift) * scale`, which is exact where x cancels it."""
    shifts = op.offset / op.scale
    is_inexact = ~is_exact(shifts)
    if (
        not (np.abs(shifts) <= FP16_MAX).all()
        or (np.abs(shifts[is_inexact]) < SMALLEST_NORMAL).any()
    ):
        return None
    return None if is_inexact.any() and is_round(op.scale, op.offset) else np.asarray(shifts)


def _suits_offset_gain(x: Layout, offset: Layout, result: Layout) -> bool:
    """The task repeats an offset along rows and columns, so it is fast only if x's rows do."""
    loops = nest([x.broadcast(result.shape), offset.broadcast(result.shape), result])
    if loops is None or sum(bool(loop.strides[1]) for loop in loops) > 2:
        return False
    return result.distinct <= _FEW_ELEMENTS or any(loop.strides[:2] == (1, 0) for loop in loops)


def _biases(op: Planar) -> tuple[float, float]:
    """The offset as two fp16 values, for before and after the scale, which is float32."""
    early = float(rounded(op.offset / op.scale)) if op.scale and not op.reduce else math.inf
    if not op.offset or not math.isfinite(early) or math.isinf(op.scale):
        return 0.0, op.offset
    if is_exact(op.offset / op.scale):
        return early, 0.0
    late = op.offset - early * op.scale
    return (0.0, op.offset) if is_exact(op.offset) else (early, late * (abs(late) <= FP16_MAX))


def planar_task(op: Planar) -> Task:
    if op.combine == "offset_gain":
        kind, operation = TaskType.OFFSET_GAIN, PlanarOp.ADD
    elif op.combine:
        kind = TaskType.BINARY_REDUCE if op.reduce else TaskType.BINARY
        operation = PlanarOp[op.combine.upper()]
    else:
        kind, operation = TaskType.UNARY_REDUCE if op.reduce else TaskType.UNARY, PlanarOp.ADD
    early, late = _biases(op)
    return Task(
        task_type=int(kind),
        op=int(operation),
        reduce=int(Reduce[(op.reduce or "sum").upper()]),
        planar_modes=int(PlanarMode.RELU if op.post is curves.RELU else PlanarMode.NONE),
        source1_relu=int(op.relu[0]),
        source2_relu=int(op.relu[1]),
        source2_negate=int(op.sign < 0),
        pre_scale=fp16_bits(op.pre_scale, "a scale"),
        final_scale=fp32_bits(float(np.clip(op.scale, -FP32_MAX, FP32_MAX))),
        bias=fp16_bits(early, "a constant"),
        final_bias=fp16_bits(late, "a constant"),
        post=int(_POSTS[op.post]),
    )
