"""Softmax and the norms: whole until late, and then as few passes as accuracy allows."""

import numpy as np
import pytest

import openane
from openane.compiler.passes import expand
from testbenches.stimulus.onnx_models import Network, check, compile_proto, run_float32, run_golden

TOKENS, WIDTH = 70, 32


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def linear(net, x, seed=0, size=1.0):
    weights = size * normal(WIDTH, WIDTH, seed=seed) / WIDTH**0.5
    return net.Add(net.MatMul(x, weights), size * normal(WIDTH, seed=seed) / 4)


def spelt_out(net, x, centres=True):
    x = net.Sub(x, net.ReduceMean(x, [-1])) if centres else x
    y = net.Div(x, net.Sqrt(net.Add(net.ReduceMean(net.Pow(x, 2.0), [-1]), 1e-6)))
    return net.Add(net.Mul(normal(WIDTH), y), normal(WIDTH, seed=1))


NORMS = {
    "layer": lambda net, x: net.LayerNormalization(x, normal(WIDTH), normal(WIDTH, seed=1)),
    "rms": lambda net, x: net.RMSNormalization(x, normal(WIDTH)),
    "spelt out": spelt_out,
    "spelt out rms": lambda net, x: spelt_out(net, x, centres=False),
}


@pytest.mark.parametrize("kind", NORMS)
def test_layers_that_share_a_norm_take_its_gain_and_bias(kind):
    net = Network(23)
    y = NORMS[kind](net, net.input(1, TOKENS, WIDTH))
    program = check(net, *(linear(net, y, seed) for seed in range(3)), tolerance=0.002)
    assert sum(task.has_source2 and not task.reduces for task in program.tasks) == 1


def test_a_norm_with_another_reader_keeps_its_gain():
    net = Network()
    y = NORMS["layer"](net, net.input(1, TOKENS, WIDTH))
    check(net, net.Add(linear(net, y), y), tolerance=0.002)


def test_they_are_whole_when_rescaled(tmp_path):
    net = Network()
    y = net.Softmax(spelt_out(net, net.input(3, WIDTH)))
    openane.compile(net.save(tmp_path / "m.onnx", y), dump=tmp_path)
    [before], [after] = (tmp_path.glob(f"*-{name}.txt") for name in ("rescale", "expand"))
    for name in ("Softmax(", "Normalize("):
        assert name in before.read_text() and name not in after.read_text()


def test_a_variance_far_below_a_small_epsilon():
    net = Network()
    y = net.LayerNormalization(net.input(4, WIDTH), np.ones(WIDTH), epsilon=1e-7)
    x = (1e-4 * normal(4, WIDTH)).astype("f2").astype("f4")
    check(net, y, inputs={"x0": x}, tolerance=0.002)


def attention(sharpness, size):
    net = Network()
    x = NORMS["layer"](net, net.input(1, TOKENS, WIDTH))
    q, k, v = linear(net, x), linear(net, x, 1), linear(net, x, 2, size)
    scores = net.Mul(net.MatMul(q, net.Transpose(k, perm=[0, 2, 1])), sharpness)
    model, inputs = net.model(net.MatMul(net.Softmax(scores), v)), net.random_inputs()
    program = compile_proto(model)
    [got], [wanted] = run_golden(program, inputs).values(), run_float32(model, inputs).values()
    return program.tasks[-1].convolves, np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("size", [0.02, 1])
@pytest.mark.parametrize("sharpness", [0.01, 0.2, 1.0])
def test_dividing_after_the_values_costs_at_most_one_rounding(monkeypatch, sharpness, size):
    divides_first, error = attention(sharpness, size)
    monkeypatch.setattr(expand, "projection_bound", lambda _: np.inf)
    before = attention(sharpness, size)[1]
    assert not divides_first and error <= np.hypot(before, 2.0**-11 / 3**0.5)


def test_large_values_are_averaged_with_shares_that_add_up_to_one():
    divides_first, error = attention(0.001, 2000)
    assert divides_first and error < 0.002
