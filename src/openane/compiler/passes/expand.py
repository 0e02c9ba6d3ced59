"""Replacing each operation of several tasks by the steps that compute it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from openane.compiler.errors import in_layer
from openane.compiler.ir import curves
from openane.compiler.ir.graph import Graph, Node, name_layer
from openane.compiler.ir.operations import (
    Activation,
    Affine,
    Compare,
    Constant,
    Divide,
    Input,
    MatMul,
    MaxPool,
    Movement,
    Normalize,
    Pad,
    Planar,
    Quantize,
    Reshape,
    Round,
    Select,
    Softmax,
    Transpose,
    WeightedSum,
    Window,
)
from openane.compiler.ir.rewriting import Sole, beneath, rewrite, viewed
from openane.compiler.ops.arithmetic import activate, affine, multiply
from openane.compiler.ops.shaping import placeholder, reshape
from openane.compiler.passes.fusion import adds_epsilon, fuse, fuse_tails
from openane.compiler.passes.norms import projection_bound
from openane.compiler.recipes import functions, logic, norms, rounding

_ACCUMULATOR_LIMIT = 2.0**15


def expand(graph: Graph, *, has_samples: bool = False) -> Graph:
    graph = _with_single_tables(graph, has_samples)
    return fuse_tails(rewrite(rewrite(graph, [_attention, _own_constant]), [_composite]))


def _with_single_tables(graph: Graph, has_samples: bool) -> Graph:
    readers = graph.readers()
    # A model that is one function and no more asks for the unit itself, as with Apple's compiler.
    is_bare = not has_samples and sum(not isinstance(x.op, Input) for x in readers) == 1
    ops: dict[Node, Activation] = {}
    for node in readers:
        if isinstance(op := node.op, Activation) and op.curve in functions.SINGLE_TABLES:
            is_gate = op.curve is curves.SIGMOID and _is_gate(node, readers) and not op.is_precise
            if is_bare or is_gate:
                ops[node] = replace(op, curve=functions.SINGLE_TABLES[op.curve])
    return graph.with_ops(ops)


def _is_gate(node: Node, readers: Mapping[Node, list[Node | None]]) -> bool:
    """Whether it only weighs other tensors, or is rounded to 8 bits."""

    def allows(reader: Node | None) -> bool:
        if reader is None:
            return False
        if isinstance(op := reader.op, Reshape | Transpose | Window | Affine):
            return _is_gate(reader, readers)
        if isinstance(op, Planar) and op.combine == "multiply":
            # A product of sigmoids is a detector's score.
            origins = [_origin(source).op for source in reader.inputs]
            return not all(getattr(each, "curve", None) is curves.SIGMOID for each in origins)
        return isinstance(op, Quantize)

    return all(map(allows, readers[node]))


def _origin(node: Node) -> Node:
    while isinstance(node.op, Reshape | Transpose | Window):
        node = node.inputs[0]
    return node


def _own_constant(node: Node, _: Sole) -> Node | None:
    """Notice a comparison with the very constant that its source was filled with or clipped to."""
    if not isinstance(op := node.op, Compare) or op.meets_constant:
        return None
    if not isinstance(level := node.inputs[1].op, Constant):
        return None
    levels = level.values.astype(np.float32)
    is_met = any(np.isin(levels, np.float32(x)).any() for x in _constants_in(node.inputs[0]))
    return node.with_op(replace(op, meets_constant=True)) if is_met else None


def _constants_in(node: Node) -> Iterator[np.ndarray]:
    """Those that reach the node unchanged."""
    stack, seen = [node], {node}
    while stack:
        op = (each := stack.pop()).op
        passes_on = isinstance(op, Movement | Select | MaxPool)
        if isinstance(op, Constant | Pad):
            yield np.asarray(op.value if isinstance(op, Pad) else op.values)
        elif isinstance(op, Planar):
            passes_on = {op.combine, op.reduce} <= {None, "maximum", "minimum"}
        elif (curve := getattr(op, "curve", None)) and curve.clips:
            passes_on = isinstance(op, Activation | MaxPool)
            yield np.array(curve.clips)
        if passes_on:
            stack += set(each.inputs) - seen
            seen.update(each.inputs)


def _composite(node: Node, sole: Sole) -> Node | None:
    match op := node.op:
        case Softmax():
            return _built(node, partial(norms.softmax, op), *node.inputs)
        case Normalize():
            return _built(node, partial(norms.normalize, op), *node.inputs)
        case Compare():
            return _built(node, partial(logic.comparison, op), *node.inputs)
        case Select():
            return _built(node, logic.choice, *node.inputs)
        case Divide():
            return _built(node, partial(functions.quotient, op), *node.inputs)
        case Round():
            return _built(node, partial(rounding.whole_number, op), *node.inputs)
        case WeightedSum():
            return _built(node, partial(rounding.weighted_sum, op), *node.inputs)
        case Activation() if op.curve.is_compound:
            return _function(node, op, sole)
    return None


def _function(node: Node, op: Activation, sole: Sole) -> Node:
    """Its steps come right after the layer that feeds it, so that they can share its task."""
    source, views = beneath(node.inputs[0], sole)
    if op.curve is curves.LOG and isinstance(source.op, Planar) and adds_epsilon(source.op):
        # This sum is never stored, since it spans more than fp16 does: see `fuse_tails`.
        return affine(activate(affine(node.inputs[0], op.scale), curves.LOG2), math.log(2))
    steps = functions.FUNCTIONS[op.curve]
    return viewed(_built(node, lambda x: steps(affine(x, op.scale)), source), views)


def _built(node: Node, build: Callable[..., Node], *sources: Node) -> Node:
    """The steps are fused with each other, but see their sources only as these are stored."""
    stand_ins = {
        x: x if isinstance(x.op, Constant) else placeholder(str(i), x.shape)
        for i, x in enumerate(sources)
    }
    with in_layer(node.layer):
        result = build(*(stand_ins[x] for x in sources))
    name_layer(result, node.layer)
    steps = fuse(Graph(tuple(stand_ins.values()), {"": result}))
    new = dict(zip(steps.inputs, stand_ins, strict=True))
    for step in steps.nodes()[len(new) :]:
        new[step] = replace(step, inputs=tuple(new[each] for each in step.inputs))
    return new[steps.outputs[""]]


def _attention(node: Node, sole: Sole) -> Node | None:
    """Dividing after the product with the values saves a pass over the scores.

    The sums grow by up to the number of keys, so it is done only where they provably still fit.
    """
    if not isinstance(op := node.op, MatMul):
        return None
    (shares, values), keys = node.inputs, node.inputs[0].shape[2]
    source, views = beneath(shares, sole)
    if not isinstance(softmax := source.op, Softmax) or softmax.is_log or not sole(source):
        return None
    is_over_keys = softmax.axes == (source.ndim - 1,) and source.shape[-1] == keys
    if not is_over_keys or any(isinstance(view.op, Transpose) for view in views):
        return None
    growth = keys * max(2.0**op.gain, abs(op.scale))
    if node.shape[2] >= keys or growth * projection_bound(_origin(values)) >= _ACCUMULATOR_LIMIT:
        return None

    def build(x: Node, v: Node) -> Node:
        powers, inverse = norms.softmax_parts(softmax, x)
        name_layer(inverse, source.layer)
        sums = Node(op, (reshape(powers, shares.shape), v), node.shape)
        return multiply(sums, reshape(inverse, (*node.shape[:2], 1)))

    return _built(node, build, source.inputs[0], values)
