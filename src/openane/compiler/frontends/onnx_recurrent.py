"""ONNX's recurrent layers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.onnx_call import Call, Operation
from openane.compiler.ir.graph import Node
from openane.compiler.ops import arithmetic
from openane.compiler.ops.recurrent import Cell, Function, Gru, Lstm, in_order, unroll
from openane.compiler.ops.shaping import as_node, known, move_axis, stack, take

_FUNCTIONS: dict[str, tuple[Callable[..., Node], tuple[float, ...]]] = {
    "affine": (arithmetic.affine, (1, 0)),
    "elu": (arithmetic.elu, (1,)),
    "hardsigmoid": (arithmetic.hard_sigmoid, (0.2, 0.5)),
    "leakyrelu": (arithmetic.leaky_relu, (0.01,)),
    "relu": (arithmetic.relu, ()),
    "scaledtanh": (arithmetic.scaled_tanh, (1, 1)),
    "sigmoid": (arithmetic.sigmoid, ()),
    "softplus": (arithmetic.softplus, ()),
    "softsign": (arithmetic.softsign, ()),
    "tanh": (arithmetic.tanh, ()),
    "thresholdedrelu": (arithmetic.thresholded_relu, (1,)),
}
"""Each with the defaults of the alpha and the beta that it takes."""
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _functions(c: Call, defaults: list[str]) -> Iterator[Function]:
    settings = [iter(c.get(f"activation_{name}", ())) for name in ("alpha", "beta")]
    for name in [x.decode(errors="replace") for x in c.get("activations", ())] or defaults:
        if name.lower() not in _FUNCTIONS:
            raise Unsupported(f"the activation {name!r} is not supported")
        function, usual = _FUNCTIONS[name.lower()]
        yield partial(_applied, function, list(map(next, settings, usual)))


def _applied(function: Callable[..., Node], settings: list[float], x: Node) -> Node:
    return function(x, *settings)


def _recurrent(c: Call, make: Callable[..., Cell], functions: list[str]) -> list[Node]:
    """`make` takes a direction's number, weights, two biases, functions and limit."""
    directions = _DIRECTIONS[c.choice("direction", *_DIRECTIONS)]
    batch_first = c.choice("layout", 0, 1)
    weights, recurrent = known(c[1], "its weights"), known(c[2], "its weights")
    count, all_functions = len(directions), list(_functions(c, functions * len(directions)))
    expect(
        weights.shape[:1] == recurrent.shape[:1] == (count,),
        "its weights do not fit its directions",
    )
    expect(weights.ndim == 3, "its weights must have three axes")
    shape = (count, 2 * weights.shape[1])
    biases = np.zeros(shape) if c[3] is None else known(c[3], "its bias")
    expect(biases.shape == shape, f"its bias must have the shape {shape}")
    x, results = move_axis(c.x, batch_first, 0), []
    is_whole = c[4] is None or (not isinstance(c[4], Node) and (c[4] == x.shape[0]).all())
    lengths = None if is_whole else as_node(c[4])
    for number, backwards in enumerate(directions):
        own = all_functions[number * len(functions) :][: len(functions)]
        arrays = weights[number], recurrent[number], *np.split(biases[number], 2)
        cell = make(number, *arrays, own, c.get("clip", np.inf))
        initial = [
            None if c[at] is None else take(as_node(c[at]), batch_first, number) for at in (5, 6)
        ]
        outputs, state = unroll(cell, x, initial, backwards=backwards, lengths=lengths)
        results.append([stack(outputs[:: -1 if backwards else 1], batch_first), *state])
    sequence, *states = zip(*results, strict=True)
    return [stack(sequence, 1 + batch_first), *(stack(each, batch_first) for each in states)]


def _rnn(c: Call) -> list[Node]:
    return _recurrent(c, lambda _, w, r, bw, br, *rest: Cell(w, r, bw + br, *rest), ["tanh"])


def _gru(c: Call) -> list[Node]:
    def make(_: int, w: np.ndarray, r: np.ndarray, bw: Any, br: Any, *rest: Any) -> Cell:
        if not c.get("linear_before_reset"):
            return Gru(w, r, bw + br, *rest)
        is_late = np.arange(len(br)) >= 2 * len(br) // 3
        return Gru(w, r, bw + br * ~is_late, rest[0], rest[1], br[is_late])

    return _recurrent(c, make, ["sigmoid", "tanh"])


def lstm(c: Call) -> list[Node]:
    def make(number: int, w: np.ndarray, r: np.ndarray, bw: Any, br: Any, *rest: Any) -> Cell:
        w, r, bias = (in_order(each, [0, 2, 1, 3]) for each in (w, r, bw + br))
        given = None if c[7] is None else known(take(as_node(c[7]), 0, number), "its peepholes")
        peepholes = None if given is None else in_order(given, [0, 2, 1])
        return Lstm(w, r, bias, rest[0], rest[1], peepholes, np.inf, bool(c.get("input_forget")))

    return _recurrent(c, make, ["sigmoid", "tanh", "tanh"])


RECURRENT_OPERATIONS: dict[str, Operation] = {"GRU": _gru, "LSTM": lstm, "RNN": _rnn}
