"""The recurrent layers of the NeuralNetwork format, on blobs of (sequence, batch, C, 1, 1)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from openane.compiler.errors import expect
from openane.compiler.frontends.network_layers import LAYERS, Layer
from openane.compiler.frontends.network_weights import read_weights
from openane.compiler.ir.graph import Node
from openane.compiler.ops.recurrent import Cell, Gru, Lstm, both_ways, unroll
from openane.compiler.ops.shaping import broadcast, check_rank, reshape, stack

_LIMIT = 50.0
_BOUNDED = {"sigmoid", "tanh"}
"""Clipping to the limit first makes no difference to these."""


def _parts(p: Any, stored: Any, gates: Sequence[str], activations: Any, has_bias: bool) -> Any:
    def joined(suffix: str, *shape: int) -> np.ndarray:
        names = [gate + suffix if gate else suffix[0].lower() + suffix[1:] for gate in gates]
        return np.concatenate([read_weights(getattr(stored, name), *shape) for name in names])

    size = p.outputVectorSize
    is_bounded = {each.WhichOneof("NonlinearityType") for each in activations} <= _BOUNDED
    return {
        "weights": joined("WeightMatrix", size, p.inputVectorSize),
        "recurrent": joined("RecursionMatrix", size, size),
        "bias": joined("BiasVector", size) if has_bias else None,
        "functions": [partial(LAYERS["activation"], each) for each in activations],
        "limit": np.inf if is_bounded else _LIMIT,
    }


def _lstm_cell(p: Any, stored: Any, activations: Any) -> Lstm:
    gates, size = ("inputGate", "forgetGate", "outputGate", "blockInput"), p.outputVectorSize
    parts = _parts(p, stored, gates, activations, p.params.hasBiasVectors)
    if p.params.forgetBias:
        own = 0 if parts["bias"] is None else parts["bias"]
        parts["bias"] = np.repeat([0, 1, 0, 0], size) + own
    if p.params.hasPeepholeVectors:
        vectors = (getattr(stored, f"{gate}PeepholeVector") for gate in gates[:3])
        parts["peepholes"] = np.concatenate([read_weights(each, size) for each in vectors])
    limit = p.params.cellClipThreshold or _LIMIT
    return Lstm(**parts, cell_limit=limit, is_coupled=p.params.coupledInputAndForgetGate)


def _sequence(p: Any, x: Node, states: Sequence[Node]) -> tuple[Node, list[Node]]:
    check_rank(x, 5, 5)
    rows = [reshape(each, (-1, p.outputVectorSize)) for each in states]
    return reshape(x, x.shape[:3]), [broadcast(each, (x.shape[1], 1)) for each in rows]


def _blobs(y: Node, *states: Node) -> list[Node]:
    return [reshape(each, (-1, *each.shape[-2:], 1, 1)) for each in (y, *states)]


def _one_way(p: Any, cell: Cell, gives_all: bool, x: Node, states: Sequence[Node]) -> list[Node]:
    outputs, state = unroll(cell, *_sequence(p, x, states), backwards=p.reverseInput)
    return _blobs(stack(outputs if gives_all else outputs[-1:], 0), *state)


def _simple(p: Any, x: Node, *states: Node) -> list[Node]:
    cell = Cell(**_parts(p, p, [""], [p.activation], p.hasBiasVector))
    return _one_way(p, cell, p.sequenceOutput, x, states)


def _gru(p: Any, x: Node, *states: Node) -> list[Node]:
    gates = "updateGate", "resetGate", "outputGate"
    cell = Gru(**_parts(p, p, gates, p.activations, p.hasBiasVectors))
    return _one_way(p, cell, p.sequenceOutput, x, states)


def _lstm(p: Any, x: Node, *states: Node) -> list[Node]:
    cell = _lstm_cell(p, p.weightParams, p.activations)
    return _one_way(p, cell, p.params.sequenceOutput, x, states)


def _two_lstms(p: Any, x: Node, *states: Node) -> list[Node]:
    expect(len(p.weightParams) == 2, "it needs weights for each direction")
    functions = p.activationsForwardLSTM, p.activationsBackwardLSTM
    cells = [_lstm_cell(p, *each) for each in zip(p.weightParams, functions, strict=True)]
    rows, initial = _sequence(p, x, states)
    y, forward, backward = both_ways(
        cells, rows, (initial[:2], initial[2:]), p.params.sequenceOutput
    )
    return _blobs(y, *forward, *backward)


RECURRENT_LAYERS: dict[str, Layer] = {
    "biDirectionalLSTM": _two_lstms,
    "gru": _gru,
    "simpleRecurrent": _simple,
    "uniDirectionalLSTM": _lstm,
}
