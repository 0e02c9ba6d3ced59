"""Folding neighbouring nodes into one, so that each task does as much as it can."""

import math
from dataclasses import replace

import numpy as np

from openane.compiler.ir import curves
from openane.compiler.ir.constants import FP32_MAX, SMALLEST_NORMAL, is_exact, is_round
from openane.compiler.ir.graph import Graph, Node
from openane.compiler.ir.operations import (
    Activation,
    Affine,
    Conv,
    MatMul,
    MaxPool,
    Operation,
    Pad,
    Planar,
    Softmax,
    Transpose,
    Window,
)
from openane.compiler.ir.rewriting import Rule, Sole, beneath, rewrite, viewed
from openane.compiler.ops.arithmetic import activate, affine, clip, compact
from openane.compiler.ops.shaping import stack

_FEW_ELEMENTS = 32
"""The planar engine's reciprocal and root are slow, so larger tensors go through a table."""
_LONGEST_SHIFT = 24
_SMALLEST_FOLDED_SCALE = 2.0**-9
"""What needs scaling down by more, such as 16-bit audio, is too large for the accumulators."""
_LARGEST_FOLDED, _WIDEST_FOLDED_SPREAD = 2.0**13, 2.0**6
"""A larger constant, such as a mask's, or scales further apart would cost the weights bits."""


def fuse(graph: Graph) -> Graph:
    rules: list[Rule] = [_into_producer, _before_crop, _squares, _into_conv]
    rules += [_into_softmax, _offset_gain, _into_planar, _into_reduction]
    # The last two must see finished nodes, or they would act on a part of a constant.
    return rewrite(rewrite(graph, rules), [*rules, _tiny_logarithm, _wide_root])


def fuse_tails(graph: Graph) -> Graph:
    """Only what lets a step take over the affine step or the activation after it."""
    return rewrite(graph, [_into_producer, _tiny_logarithm])


def is_fp16_scale(scale: float) -> bool:
    """Whether it stays a normal fp16 value, with room for a curve's stretch."""
    return SMALLEST_NORMAL <= abs(scale) <= 2.0**14


def _pure_scale(node: Node) -> float | None:
    op = node.op
    if not isinstance(op, Affine) or not op.is_uniform or op.offset.any() or op.relu:
        return None
    return op.scale.item() if is_fp16_scale(op.scale.item()) else None


def _into_producer(node: Node, sole: Sole) -> Node | None:
    """An affine step or an activation becomes the last part of the node that feeds it."""
    if not isinstance(node.op, Affine | Activation):
        return None
    source, views = beneath(node.inputs[0], sole)
    if not sole(source):
        return None
    if isinstance(node.op, Activation):
        fused = _then_curve(source, node.op, node.layer)
    else:
        op = _before(node.op, views) if isinstance(source.op, Conv | Affine) else node.op
        fused = _then_affine(source, op)
    return fused and viewed(fused, views)


def _before_crop(node: Node, sole: Sole) -> Node | None:
    """A convolution whose edges are cropped, as a transposed one's are, takes the step too."""
    if not isinstance(op := node.op, Affine | Activation):
        return None
    source, crops = node.inputs[0], []
    while isinstance(cut := source.op, Window) and len(cut.steps) == 1 and sole(source):
        if isinstance(op, Affine) and any(x.shape[cut.axis] > 1 for x in _constants(op)):
            return None
        crops.append(source)
        source = source.inputs[0]
    if not crops or not isinstance(beneath(source, sole)[0].op, Conv):
        return None
    fused = _into_producer(Node(op, (source,), source.shape, node.layer), sole)
    return fused and viewed(fused, crops)


def _before(op: Affine, views: list[Node]) -> Affine:
    """The same step on the tensor that the views look at."""

    def moved(values: np.ndarray) -> np.ndarray:
        for view in views:
            source = view.inputs[0]
            if values.size == 1:
                values = values.reshape((1,) * source.ndim)
            elif isinstance(view.op, Transpose):
                values = values.transpose(np.argsort(view.op.order))
            else:
                spread = np.broadcast_to(values, view.shape).reshape(source.shape)
                values = compact(spread, source.ndim)
        return values

    return replace(op, scale=moved(op.scale), offset=moved(op.offset))


def _then_affine(source: Node, op: Affine) -> Node | None:
    before, relu = source.op, curves.RELU if op.relu else None
    if not np.isfinite(op.scale).all():
        return None
    match before:
        case Affine(relu=False):
            merged = _merged(before, op)
            return source.with_op(merged) if merged else None
        case Conv(curve=None, gains=None) if _is_per_channel(op) and not adds_epsilon(op):
            if max(np.abs(x).max() for x in _constants(op)) > _LARGEST_FOLDED:
                return None
            scaled = before.scaled(op.scale)
            bias = before.bias * op.scale.ravel() + op.offset.ravel()
            return source.with_op(replace(scaled, bias=bias, curve=relu))
        case Planar(post=None) if op.is_uniform:
            factor, shift = op.scale.item(), op.offset.item()
            shift += before.offset * factor
            # A reduction's offset is one fp16 value, so two that may cancel its result stay apart.
            # Two epsilons cancel nothing, and Core ML adds one of its own to a model's.
            may_cancel = before.offset and not (adds_epsilon(before) and adds_epsilon(op))
            if math.isnan(shift) or (before.reduce and may_cancel and not is_exact(shift)):
                return None
            return source.with_op(
                replace(before, scale=before.scale * factor, offset=shift, post=relu)
            )
        case MatMul(gain=0) if op.is_uniform and not (op.offset.any() or op.relu):
            factor = before.scale * op.scale.item()
            return source.with_op(replace(before, scale=factor)) if is_fp16_scale(factor) else None
    return None


@np.errstate(all="ignore")
def _merged(first: Affine, second: Affine) -> Affine | None:
    """One step for both, unless its constants are larger or lose what the first gives exactly."""
    scale, offset = first.scale * second.scale, first.offset * second.scale + second.offset
    if max(scale.size, offset.size) > max(x.size for x in _constants(first, second)):
        return None
    if np.isnan(offset).any() or not np.abs(scale).max() <= FP32_MAX:
        return None
    merged = Affine(scale, offset, second.relu)
    if merged.is_uniform or not first.offset.any():
        return merged
    # Constants that vary are fp16. Taking one from an x close to it is exact, and must stay so.
    cancels = (first.offset != 0) & is_exact(first.offset / first.scale)
    if (cancels & ~is_exact(offset / scale)).any():
        return None
    was_round = is_round(*_constants(first, second))
    return None if was_round and not (is_exact(scale) & is_exact(offset)).all() else merged


def _is_per_channel(op: Affine) -> bool:
    return all(x.size == x.shape[1] for x in _constants(op))


def adds_epsilon(op: Operation) -> bool:
    """Whether it adds a positive constant that is below fp16's normal range."""
    if isinstance(op, Affine):
        return op.is_uniform and not op.relu and 0 < op.offset.item() < SMALLEST_NORMAL
    return isinstance(op, Planar) and not op.post and 0 < op.offset < SMALLEST_NORMAL


def _constants(*ops: Affine) -> list[np.ndarray]:
    return [values for op in ops for values in (op.scale, op.offset)]


def _then_curve(source: Node, op: Activation, layer: str) -> Node | None:
    before, curve = source.op, op.curve
    if (factor := _pure_scale(source)) and is_fp16_scale(scale := factor * op.scale):
        if curve.name == "step" and not is_exact(scale):
            return None  # rounding the scale would move values across the step
        return Node(replace(op, scale=scale), source.inputs, source.shape, layer)
    if op.scale != 1 or curve.is_compound:
        return None
    match before:
        case Conv(curve=None):
            return source.with_op(replace(before, curve=curve))
        case MaxPool(curve=None) if curve is curves.RELU:
            return source.with_op(replace(before, curve=curve))
        case Affine() if curve is curves.RELU:
            return source.with_op(replace(before, relu=True))
        case Planar(post=None) if curve is curves.RELU:
            return source.with_op(replace(before, post=curve))
        case Planar(post=None) if curve in (curves.RECIPROCAL, curves.RSQRT):
            is_cheap = before.reduce or source.size <= _FEW_ELEMENTS
            return source.with_op(replace(before, post=curve)) if is_cheap else None
        case Activation(curves.SQRT) if curve is curves.RECIPROCAL:
            return source.with_op(replace(before, curve=curves.RSQRT))
    return None


def _bare_sum(node: Node) -> Planar | None:
    """The operation of a planar node that only adds its sources."""
    if not isinstance(op := node.op, Planar) or op.combine != "add":
        return None
    return op if (op.reduce, op.scale, op.offset, op.post) == (None, 1, 0, None) else None


def _squares(node: Node, sole: Sole) -> Node | None:
    """A square is where fp16's range runs out first, so keep what leads to one unrounded."""
    op = node.op
    if not isinstance(op, Planar) or op.combine != "multiply" or any(op.relu):
        return None
    if node.inputs[0] is not node.inputs[1] or (op.pre_scale, op.sign) != (1, 1):
        return None
    x = node.inputs[0]
    if inner := _bare_sum(x):
        op = replace(op, relu=inner.relu, pre_scale=inner.pre_scale, sign=inner.sign)
        return node.with_op(replace(op, combine="sum_squared"), x.inputs)
    root, views = beneath(x, sole)
    if root.op == Activation(curves.SQRT) and not op.reduce:
        result = affine(viewed(root.inputs[0], views), op.scale, op.offset)
        return activate(result, op.post) if op.post else result
    return None


def _into_conv(node: Node, sole: Sole) -> Node | None:
    """Zero padding and a scale before a convolution become its own padding and weights."""
    if not isinstance(op := node.op, Conv):
        return None
    source = node.inputs[0]
    before = source.op
    if isinstance(before, Pad) and not (before.value or np.any(before.widths[:2]) or op.replicates):
        top, left = np.add(op.pads, before.widths[2:]).tolist()
        return node.with_op(replace(op, pads=(tuple(top), tuple(left))), source.inputs)
    source, views = beneath(source, sole)
    if not isinstance(source.op, Affine) or source.op.relu or not sole(source):
        return None
    before = source.op
    if views:
        if not before.is_uniform:
            return None
        before = Affine(before.scale.reshape(1, 1, 1, 1), before.offset.reshape(1, 1, 1, 1))
    # An offset often cancels most of x, which rounded weights and a rounded bias would not.
    if before.offset.any() or not can_precede(before, op):
        return None
    least, most = np.abs(before.scale).min(), np.abs(before.scale).max()
    if not _SMALLEST_FOLDED_SCALE <= most <= min(_LARGEST_FOLDED, least * _WIDEST_FOLDED_SPREAD):
        return None
    headroom = op.headroom + max(0, -math.floor(math.log2(least)))
    folded = replace(preceded(before, op), headroom=headroom)
    return node.with_op(folded, [viewed(source.inputs[0], views)])


def can_precede(step: Affine, op: Conv) -> bool:
    """Whether a convolution's weights and bias can take in an affine step on its source."""
    # Padding is 0 after the step, which no bias can imitate once the step has an offset.
    if step.relu or not _is_per_channel(step) or (step.offset.any() and np.any(op.pads)):
        return False
    # Coded weights have scales for their output channels, and none for their inputs.
    return not op.coding or op.coding.form == "sparse" or step.scale.size == 1


def preceded(step: Affine, op: Conv) -> Conv:
    """The convolution that does a step for which `can_precede` holds, and then its own work."""
    grouped = op.weights.reshape(op.groups, -1, *op.weights.shape[1:])
    scale, offset = (
        np.broadcast_to(x.ravel(), op.groups * grouped.shape[2]).reshape(op.groups, 1, -1, 1, 1)
        for x in _constants(step)
    )
    weights = (grouped * scale.astype(np.float32)).reshape(op.weights.shape)
    bias = op.bias + (grouped.sum(axis=(3, 4), keepdims=True) * offset).sum(axis=2).ravel()
    coding = op.coding and replace(op.coding, scales=op.coding.scales * step.scale.flat[0])
    return replace(op, weights=weights, bias=bias, coding=coding)


def _into_softmax(node: Node, sole: Sole) -> Node | None:
    if not isinstance(op := node.op, Softmax) or not sole(source := node.inputs[0]):
        return None
    if (factor := _pure_scale(source) or 0) <= 0:
        return None
    return node.with_op(replace(op, scale=op.scale * factor), source.inputs)


def _offset_gain(node: Node, sole: Sole) -> Node | None:
    """(x - mean) * gain, the last step of a normalisation, is one task."""
    op = node.op
    if not isinstance(op, Planar) or op.combine != "multiply" or op.reduce or any(op.relu):
        return None
    shifted, gain = node.inputs
    if not (inner := _bare_sum(shifted)) or not sole(shifted) or any(inner.relu):
        return None
    x, offset = shifted.inputs
    if x.shape != node.shape or offset.shape != gain.shape or gain.size == x.size:
        return None
    scale = op.scale * op.pre_scale * op.sign
    op = replace(op, combine="offset_gain", scale=scale, pre_scale=inner.pre_scale, sign=inner.sign)
    return node.with_op(op, [x, stack([offset, gain], 0)])


def _into_planar(node: Node, sole: Sole) -> Node | None:
    """A planar node takes over a ReLU or a scale on one of its sources."""
    if not isinstance(op := node.op, Planar) or op.combine == "offset_gain":
        return None
    for index, source in enumerate(node.inputs):
        inputs = [
            source.inputs[0] if i == index and source.inputs else x
            for i, x in enumerate(node.inputs)
        ]
        relu = op.relu[0] or index == 0, op.relu[1] or index == 1
        if source.op == Activation(curves.RELU):
            return node.with_op(replace(op, relu=relu), inputs)
        # Another reader would see the scaled values rounded, and this one would not.
        if (factor := _pure_scale(source)) is None or op.relu[index] or not sole(source):
            continue
        if op.reduce in (None, "sum") and op.combine in (None, "multiply"):
            return node.with_op(replace(op, scale=op.scale * factor), inputs)
        if index == 0 and float(np.float16(factor)) == factor and op.pre_scale == 1:
            return node.with_op(replace(op, pre_scale=factor), inputs)
        if index == 1 and factor == -1:
            return node.with_op(replace(op, sign=-op.sign), inputs)
    return None


def _into_reduction(node: Node, sole: Sole) -> Node | None:
    """A plain reduction takes over the planar operation that feeds it."""
    if not isinstance(op := node.op, Planar):
        return None
    source = node.inputs[0]
    if not op.reduce or op.combine or op.relu[0] or op.pre_scale != 1 or not sole(source):
        return None
    inner = source.op
    if not isinstance(inner, Planar) or inner.reduce or inner.offset or inner.post:
        return None
    if inner.combine == "offset_gain" or (inner.scale < 0 and op.reduce != "sum"):
        return None
    merged = replace(inner, reduce=op.reduce, axes=op.axes, offset=op.offset, post=op.post)
    return node.with_op(replace(merged, scale=inner.scale * op.scale), source.inputs)


def _tiny_logarithm(node: Node, sole: Sole) -> Node | None:
    """log(power + 1e-10) spans more than fp16 holds, but the power's inverse root does not."""
    if node.op != Activation(curves.LOG2):
        return None
    source, views = beneath(node.inputs[0], sole)
    if not isinstance(op := source.op, Affine | Planar) or not adds_epsilon(op):
        return None
    is_affine = isinstance(op, Affine)
    if isinstance(op, Affine):
        op = Planar(scale=op.scale.item(), offset=op.offset.item())
    if (shift := -13 - math.frexp(op.offset)[1]) > _LONGEST_SHIFT:
        # Such a constant matters only where the rest is 0.
        bare = source.with_op(replace(op, offset=0.0))
        rest = affine(source.inputs[0], op.scale) if is_affine else bare
        return clip(activate(viewed(rest, views), curves.LOG2), math.log2(op.offset), math.inf)
    factor = 2.0**shift
    op = replace(op, scale=op.scale * factor, offset=op.offset * factor, post=curves.RSQRT)
    root = source.with_op(op)
    return affine(activate(viewed(root, views), curves.LOG2), -2, -shift)


def _wide_root(node: Node, sole: Sole) -> Node | None:
    """A sum of squares outgrows fp16 long before its root does, so store the inverse root."""
    if node.op != Activation(curves.SQRT):
        return None
    source, views = beneath(node.inputs[0], sole)
    if not isinstance(op := source.op, Planar) or not op.reduce or op.post or not sole(source):
        return None
    root = source.with_op(replace(op, post=curves.RSQRT))
    return activate(viewed(root, views), curves.RECIPROCAL)
