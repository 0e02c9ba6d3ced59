"""Sines, with the whole turns taken off an angle before it is ever stored in fp16."""

import math

import numpy as np

from openane.compiler.ir.curves import Curve
from openane.compiler.ir.graph import Graph, Node
from openane.compiler.ir.operations import Conv, Planar, Sine, WeightedSum
from openane.compiler.ir.rewriting import Sole, rewrite
from openane.compiler.ops.arithmetic import activate, rounded_by
from openane.compiler.ops.linear import Linear, applied, is_linear
from openane.compiler.ops.shaping import cut
from openane.isa.table_record import SEGMENTS, Function, Sign
from openane.isa.tables import make_record

_TURN = 2 * math.pi
_DEEPEST, _MOST_SUMS, _MOST_CHANNELS = 24, 2, 4
"""How far an angle is followed back: through steps, through sums, and into a product."""
_HALF_WAVE = Curve(
    "sine",
    lambda turns: np.sin(_TURN * turns),
    make_record(
        np.sin(np.linspace(0, math.pi, SEGMENTS + 1)),
        mode=Function.FROM_ZERO | Sign.RESTORE | Sign.USE_MAGNITUDE,
        resolution=6,
        tails=(0, 0, -_TURN, math.pi),
    ),
)


def reduce_angles(graph: Graph) -> Graph:
    has_sines = any(isinstance(node.op, Sine) for node in graph.nodes())
    return rewrite(graph, [_sine]) if has_sines else graph


def is_followed(node: Node) -> bool:
    """Whether the terms of an angle are looked for in the node's sources."""
    if not isinstance(op := node.op, Conv):
        return is_linear(node)
    is_plain = op.groups == 1 and op.strides == (1, 1) and not np.any(op.pads)
    return is_plain and op.weights[0].size == op.weights.shape[1] <= _MOST_CHANNELS


def _sine(node: Node, _: Sole) -> Node | None:
    if not isinstance(op := node.op, Sine):
        return None
    turns = _terms(node.inputs[0], _DEEPEST, _MOST_SUMS) * (1 / _TURN) + Linear.of(op.phase)
    rest = _less_whole_turns(turns)
    # Rounding may have put the estimate some turns off. From a half on, a turn more comes off.
    rest = (Linear.of(rest) - Linear.of(rounded_by("trunc", rest))).value()
    over = rounded_by("trunc", (Linear.of(rest) * 2).value())
    return activate((Linear.of(rest) - Linear.of(over)).value(), _HALF_WAVE)


def _less_whole_turns(turns: Linear) -> Node:
    whole = Linear.of(rounded_by("trunc", turns.value()))
    factors = [factor for _, factor in turns.terms]
    if len(factors) != 1 or factors[0].size > 1 or not 2**-10 < factors[0] < 2**10:
        return (turns - whole).value()
    # One factor in two parts takes two plain sums, which are much faster than a reduction.
    x, factor = turns.terms[0]
    coarse = Linear.of(x) * factor.astype(np.float16)
    fine = Linear.of(x) * (factor - factor.astype(np.float16)).astype(np.float16)
    return (fine + Linear.of((coarse - whole).value()) + Linear.of(turns.offset)).value()


def _terms(node: Node, depth: int, sums: int) -> Linear:
    sums -= isinstance(node.op, Planar | Conv)
    if not isinstance(node.op, WeightedSum) and (depth < 0 or sums < 0 or not is_followed(node)):
        return Linear.of(node)
    sources = [_terms(each, depth - 1, sums) for each in node.inputs]
    if not isinstance(op := node.op, Conv):
        return applied(node, sources)
    total, x = Linear.of(op.bias[None, :, None, None]), node.inputs[0]
    for channel in range(x.shape[1]):
        plane = cut(x, 1, channel, channel + 1)
        part = sources[0] if plane is x else applied(plane, sources)
        total += part * op.weights[None, :, channel]
    return total
