"""Finding the norms that an exporter has spelt out, and folding a norm's gain and bias away."""

import math
from dataclasses import replace

import numpy as np

from openane.compiler.ir import curves
from openane.compiler.ir.graph import Graph, Node
from openane.compiler.ir.operations import (
    Activation,
    Affine,
    Conv,
    Normalize,
    Planar,
    Reshape,
    Transpose,
)
from openane.compiler.ir.rewriting import Sole, beneath, rewrite, viewed
from openane.compiler.ops.arithmetic import compact
from openane.compiler.passes.fusion import can_precede, preceded


def find_norms(graph: Graph) -> Graph:
    return rewrite(graph, [_spelt_out_norm])


def _spelt_out_norm(node: Node, _: Sole) -> Node | None:
    if node.op != Planar("multiply"):
        return None
    for x, factor in (node.inputs, node.inputs[::-1]):
        variance = _under_inverse_root(factor)
        if not variance or not (found := _mean_plus_constant(variance)):
            continue
        squares, axes, epsilon = found
        if squares.op != Planar("multiply") or squares.inputs != (x, x) or epsilon < 0:
            continue
        is_difference = x.op == Planar("add", sign=-1)
        if is_difference and _mean_plus_constant(x.inputs[1]) == (x.inputs[0], axes, 0):
            return node.with_op(Normalize(axes, epsilon), x.inputs[:1])
        return node.with_op(Normalize(axes, epsilon, centres=False), [x])
    return None


def _under_inverse_root(node: Node) -> Node | None:
    """x, if the node is 1 / sqrt(x) in one step or in two."""
    if node.op == Activation(curves.RECIPROCAL):
        root = node.inputs[0]
        return root.inputs[0] if root.op == Activation(curves.SQRT) else None
    return node.inputs[0] if node.op == Activation(curves.RSQRT) else None


def _mean_plus_constant(node: Node) -> tuple[Node, tuple[int, ...], float] | None:
    """What the node is the mean of, over which axes, and what is added to it."""
    scale, offset = 1.0, 0.0
    while isinstance(op := node.op, Affine) and op.is_uniform and not op.relu:
        scale, offset = scale * op.scale.item(), offset + scale * op.offset.item()
        node = node.inputs[0]
    if not isinstance(op := node.op, Planar) or op != Planar(reduce="sum", axes=op.axes):
        return None
    is_mean = math.isclose(scale * node.inputs[0].size, node.size, rel_tol=1e-6)
    return (node.inputs[0], op.axes, offset) if is_mean else None


def fold_gains(graph: Graph) -> Graph:
    """A norm's gain and bias join the layers that read it, if all of them can take them.

    What is left of the norm has no offset and a known size, so their sums lose nothing by it.
    """
    readers = graph.readers()
    folded: dict[Node | None, Affine | None] = {}

    def ends(node: Node) -> list[Node | None]:
        """The readers, looking past views."""
        return [
            end
            for each in readers[node]
            for end in (ends(each) if each and isinstance(each.op, Reshape | Transpose) else [each])
        ]

    for node in readers:
        if isinstance(node.op, Affine) and isinstance(beneath(node.inputs[0])[0].op, Normalize):
            steps = {end: _step_for(end, node.op) for end in ends(node)}
            folded |= steps if all(steps.values()) else {}
    if not folded:
        return graph
    new: dict[Node, Node] = {}
    for node in readers:
        new[node] = replace(node, inputs=tuple(new[each] for each in node.inputs))
        if (step := folded.get(node)) and isinstance(node.op, Conv):
            gained, views = beneath(new[node].inputs[0])
            source = viewed(gained.inputs[0], views)
            new[node] = replace(node, op=preceded(step, node.op), inputs=(source,))
    return graph.mapped(new)


def _step_for(reader: Node | None, step: Affine) -> Affine | None:
    """The affine step as a convolution sees it through its views, if it can take it in."""
    if reader is None or not isinstance(reader.op, Conv):
        return None
    views = beneath(reader.inputs[0])[1]
    step = replace(step, scale=_seen(step.scale, views), offset=_seen(step.offset, views))
    return step if can_precede(step, reader.op) else None


def _seen(values: np.ndarray, views: list[Node]) -> np.ndarray:
    """A constant that broadcasts to what the views look at, as one that broadcasts to them."""
    for view in reversed(views):
        if isinstance(view.op, Transpose):
            values = values.transpose(view.op.order)
        else:
            spread = np.broadcast_to(values, view.inputs[0].shape).reshape(view.shape)
            values = compact(spread, view.ndim)
    return values


def projection_bound(node: Node) -> float:
    """The largest that a linear layer on a norm can give, whatever the input; else infinity."""
    if not isinstance(op := node.op, Conv) or op.curve or op.weights[0].size != op.weights.shape[1]:
        return math.inf
    source, views = beneath(node.inputs[0])
    gain, shift = 1.0, 0.0
    if isinstance(source.op, Affine):
        gain, shift = np.abs(source.op.scale).max(), np.abs(source.op.offset).max()
        source = source.inputs[0]
    if not isinstance(norm := source.op, Normalize):
        return math.inf
    sizes = [size if axis in norm.axes else 1 for axis, size in enumerate(source.shape)]
    count = math.prod(sizes)
    places = _seen(np.arange(count).reshape(sizes), views)
    if places.shape != (1, count, 1, 1):
        return math.inf
    # The channels at one position are one normalised vector, whose length is at most their root.
    lengths = np.linalg.norm(op.weights.reshape(len(op.weights), -1), axis=1)
    return float((lengths * math.sqrt(count) * (gain + shift) + np.abs(op.bias)).max())
