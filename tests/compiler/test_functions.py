"""Each function's error over all of fp16, as the manual states it, and the forms that they take."""

import math
import re

import numpy as np
import pytest

from testbenches.stimulus.onnx_models import Network, compile_proto, run_float32, run_golden
from testbenches.stimulus.shared import ROOT

PAGE = (ROOT / "docs" / "accuracy.md").read_text("utf-8")
POSITIVE = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(float)
ALL = np.concatenate([-POSITIVE, POSITIVE])
erfc = np.vectorize(math.erfc)
FUNCTIONS = {
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Gelu": lambda x: x * erfc(-x / math.sqrt(2)) / 2,
    "Log": np.log,
    "Reciprocal": lambda x: 1 / x,
    "Sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "Softplus": lambda x: np.logaddexp(0, x),
    "Sqrt": np.sqrt,
    "Swish": lambda x: x * np.exp(-np.logaddexp(0, -x)),
    "Tanh": np.tanh,
}


def on_engine(build, *inputs, samples=False):
    net = Network(24)
    y = net.Neg(build(net, *(net.input(*np.shape(x)) for x in inputs)))
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}
    program = compile_proto(net.model(y), samples=given if samples else None)
    return -run_golden(program, given)[y].astype(float)


@pytest.mark.parametrize("kind", FUNCTIONS)
@np.errstate(all="ignore")
def test_the_error_is_as_the_manual_says(kind):
    row = re.search(
        rf"^\| `{kind}`.*?\| ([\d.]+)%(?: above .1; within ([\d.]+) below)? \|", PAGE, re.M
    )
    got, wanted = on_engine(lambda net, x: getattr(net, kind)(x), ALL), FUNCTIONS[kind](ALL)
    is_tail = (-1 if row[2] else -np.inf) >= ALL
    is_normal = (np.abs(wanted) >= 2.0**-14) & (np.abs(wanted) < 60_000) & ~is_tail
    worst = np.abs(got / wanted - 1)[is_normal].max()
    tail = np.abs(got - wanted)[is_tail].max(initial=0)
    assert math.ceil(1000 * worst) / 10 == float(row[1])
    assert math.ceil(1000 * tail) / 1000 == float(row[2] or 0)
    is_tiny = (np.abs(wanted) < 2.0**-14) & ~is_tail
    assert np.abs(got - wanted)[is_tiny].max(initial=0) < 2.0**-21


@np.errstate(all="ignore")
def test_division():
    def divided(a, b):
        return on_engine(lambda net, x, y: net.Div(x, y), a, b)

    assert (divided(ALL, ALL)[ALL != 0] == 1).all()
    divisors = np.random.default_rng(0).permutation(ALL)
    wanted = ALL / divisors
    is_normal = (np.minimum(np.abs(wanted), np.abs(ALL)) >= 2.0**-14) & (np.abs(wanted) < 60_000)
    assert np.abs(divided(ALL, divisors) / wanted - 1)[is_normal].max() < 0.002
    assert divided([1, -2, 3], [0, 0, np.inf]).tolist() == [np.inf, -np.inf, 0]


def log_of(inner):
    return lambda net, x: net.Log(inner(net, x))


@pytest.mark.parametrize(
    "build",
    [
        lambda net, x: net.LogSoftmax(x),
        log_of(lambda net, x: net.Transpose(net.Softmax(x))),
        log_of(lambda net, x: net.Add(net.Softmax(x), 1e-9)),
        log_of(lambda net, x: net.Clip(net.Softmax(x), 1e-7, 1.0)),
        log_of(lambda net, x: net.Sub(1.0, net.Sigmoid(net.Mul(x, 0.4)))),
        log_of(lambda net, x: net.Slice(net.Sigmoid(net.Mul(x, 0.5)), [1], [5], [1])),
        lambda net, x: net.Mul(net.Sigmoid(net.Mul(x, 0.25)), net.Sigmoid(net.Mul(x, 0.2))),
        lambda net, x: net.Selu(net.Mul(x, 0.001)),
        lambda net, x: net.Celu(net.Mul(x, 0.1), alpha=-2.0),
    ],
)
def test_small_results_keep_their_digits(build):
    x = np.random.default_rng(0).uniform(-20, 10, (6, 9)).astype("f2").astype("f4")
    net = Network()
    [wanted] = run_float32(net.model(build(net, net.input(6, 9))), {"x0": x}).values()
    np.testing.assert_allclose(on_engine(build, x), wanted, rtol=0.015, atol=1e-6)


def test_samples_show_when_a_gate_or_a_norm_needs_care():
    x = np.linspace(-12, -5, 32).astype("f2").astype(float)
    silu = on_engine(lambda net, x: net.Swish(x), x, samples=True)
    np.testing.assert_allclose(silu, FUNCTIONS["Swish"](x), rtol=0.01)
    x = 1000 + np.arange(33) % 4 / 2
    norm = on_engine(lambda net, x: net.LayerNormalization(x, np.ones(33)), x, samples=True)
    np.testing.assert_allclose(norm, (x - x.mean()) / x.std(), rtol=0.002)
