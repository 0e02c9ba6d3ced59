"""Random graphs agree with onnxruntime, and give the same bits for every configuration."""

import numpy as np
import pytest

import openane
from openane.compiler.frontends.input_shapes import InputSizes
from openane.compiler.frontends.onnx_reader import translate_onnx
from openane.compiler.ir.evaluate import evaluate
from openane.compiler.passes.expand import expand
from openane.compiler.passes.fusion import fuse
from openane.compiler.passes.legalize import legalize
from openane.compiler.passes.norms import fold_gains
from testbenches.stimulus.onnx_models import assert_close, compile_proto, run_float32, run_golden
from tests.compiler.random_graphs import quantised, random_model

CRAMPED = openane.Config(cores=4, lanes=16, kmem_bytes=1024, l2_bytes=4096)


def check_graph(seed):
    model, inputs = random_model(seed)
    wanted = run_float32(model, inputs)

    # In float32 the passes change next to nothing, which fp16's tolerance could not show.
    graph = legalize(expand(fold_gains(fuse(translate_onnx(model, InputSizes()).graph))))
    values = {node: value for node, _, value in evaluate(graph, inputs)}
    peak = max(np.abs(x).max(initial=1, where=np.isfinite(x)) for x in values.values())
    for name, node in graph.outputs.items():
        np.testing.assert_allclose(values[node], wanted[name], rtol=0, atol=2e-5 * peak)

    if peak > 10_000:
        return  # fp16 may overflow, which the tests of rescaling cover
    got = run_golden(compile_proto(model), inputs)
    for name, exact in wanted.items():
        assert got[name].shape == exact.shape
        np.testing.assert_allclose(got[name], exact, rtol=0, atol=0.004 * peak)
    for config in ("small", CRAMPED):
        assert_close(run_golden(compile_proto(model, config), inputs, config), got, tolerance=0)


@pytest.mark.parametrize("seed", range(80))
def test_random_graph(seed):
    check_graph(seed)


def test_random_graphs_on_the_rtl():
    with openane.Engine("rtl", "small") as engine:
        for seed in range(40):
            model, inputs = random_model(seed)
            program = compile_proto(model, "small")
            assert_close(engine.run(program, inputs).outputs, run_golden(program, inputs), 0)


@pytest.mark.long
@pytest.mark.parametrize("first", range(1000, 4000, 100))
def test_many_random_graphs(first):
    for seed in range(first, first + 100):
        check_graph(seed)


def check_quantised_graph(seed):
    model, inputs = random_model(seed)
    model = quantised(model, seed)
    got = run_golden(compile_proto(model), inputs)
    # A value near a tie may round the other way, and later layers spread that step.
    for name, exact in run_float32(model, inputs).items():
        errors = np.abs(got[name] - exact) / max(1, np.abs(exact).max())
        assert got[name].shape == exact.shape and errors.mean() < 0.01
    assert_close(run_golden(compile_proto(model, CRAMPED), inputs, CRAMPED), got, tolerance=0)


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.ci
def test_random_quantised_graph(seed):
    check_quantised_graph(seed)
