"""A malformed model is the user's error, and an exception in our code is ours."""

from collections import Counter

import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.proto.Model_pb2 import Model as Specification

import openane as package
from openane.compiler import pipeline
from openane.compiler.errors import CompilerBug
from openane.compiler.ops import products
from testbenches.stimulus.onnx_models import Network, compile_proto
from testbenches.tools.command_line import openane, write_model
from tests.compiler.coreml_layers import CASES, save
from tests.compiler.malformed import mutated
from tests.compiler.random_graphs import quantised, random_model

KERNEL = np.ones((2, 4, 3, 3))
ROUNDS = pytest.mark.parametrize("rounds", [3, pytest.param(200, marks=pytest.mark.long)])


def raising(kind):
    def broken(*arguments, **options):
        raise kind("our slip")

    return broken


@pytest.mark.parametrize("kind", [TypeError, ValueError, IndexError, AttributeError])
@pytest.mark.parametrize(
    ("module", "name", "place"),
    [
        (products, "conv", "the translation of 'conv' (Conv)"),
        (pipeline, "fuse", "the pass 'fuse'"),
        (pipeline, "emit", "the back end"),
    ],
)
def test_our_exception_is_our_bug(capsys, tmp_path, monkeypatch, kind, module, name, place):
    monkeypatch.setattr(module, name, raising(kind))
    done = openane(capsys, "compile", write_model(tmp_path / "m.onnx"), "-o", tmp_path / "p.hwx")
    assert done.status == 1 and f"{kind.__name__} in {place}: our slip" in done.err
    assert "This is a bug in openane" in done.err


@pytest.mark.parametrize("form", ["mlprogram", "neuralnetwork"])
def test_our_exception_in_a_core_ml_layer_keeps_its_cause(tmp_path, monkeypatch, form):
    model = save(tmp_path, CASES["conv"][0], form)
    monkeypatch.setattr(products, "conv", raising(TypeError))
    with pytest.raises(CompilerBug) as caught:
        package.compile(model)
    assert isinstance(caught.value.__cause__, TypeError)


@pytest.mark.parametrize(
    ("kind", "constants", "attributes", "reason"),
    [
        ("Conv", [], {}, "its input 'W' is missing"),
        ("Relu", [1.0], {}, "it has 2 inputs, not at most 1"),
        ("Conv", [KERNEL], {"group": "one"}, "its attribute 'group' is not INT"),
        ("Conv", [KERNEL], {"stride": [2, 2]}, "operator set 21 gives it no attribute 'stride'"),
        ("MaxPool", [], {}, "its attribute 'kernel_shape' is missing"),
        ("Reshape", [[4.0, 36.0]], {}, "its input 'shape' must hold integers"),
        ("Reshape", [[[4, 36]]], {}, "its input 'shape' must be a list"),
        ("Conv", [KERNEL], {"strides": [1]}, "its strides must be for 2 axes, not 1"),
        ("Conv", [KERNEL, [1.0] * 3], {}, "it needs a bias for each of 2 channels"),
        ("Conv", [KERNEL], {"kernel_shape": [1, 1]}, r"its kernel_shape is \[1, 1\], but"),
        ("Add", [np.ones(5)], {}, "the shapes .* do not broadcast"),
        ("Gather", [[7]], {}, "an index is outside axis 0"),
        ("Conv", [KERNEL], {"auto_pad": "same"}, "its attribute 'auto_pad' cannot be 'same'"),
        ("Gelu", [], {"approximate": "fast"}, "its attribute 'approximate' cannot be 'fast'"),
        ("LpNormalization", [], {"p": 3}, "its attribute 'p' cannot be 3"),
        ("DepthToSpace", [], {"blocksize": 2, "mode": "crd"}, "its attribute 'mode' cannot be"),
        ("Flatten", [], {"axis": 5}, "a tensor of shape .* has no axis 5"),
        ("Tile", [[2]], {}, "its repeats must be for 4 axes, not 1"),
        ("Pad", [[0] * 7 + [1 << 57]], {"mode": "edge"}, "a tensor of shape .* is too large"),
        ("Clip", [np.nan, 1.0], {}, "a constant is not a number"),
        ("Max", [np.nan], {}, "a constant is not a number"),
        ("Pow", [np.inf], {}, "its exponent is not a finite float32"),
        ("Einsum", [], {"equation": "ab->c"}, "the equation 'ab->c' does not fit"),
    ],
)
def test_a_malformed_node_is_refused_with_the_reason(kind, constants, attributes, reason):
    net = Network()
    y = getattr(net, kind)(net.input(1, 4, 6, 6), *constants, name="odd", **attributes)
    with pytest.raises(package.InputError, match=rf"odd \({kind}\): {reason}"):
        compile_proto(net.model(y))


@pytest.mark.parametrize("values", [np.array(["a"], object), np.array([1j])])
def test_an_output_that_is_no_real_numbers_is_refused(values):
    net = Network()
    with pytest.raises(package.InputError, match=r"output 'c0': .* not hold real numbers"):
        compile_proto(net.model(net.constant(values)))


def test_a_core_ml_operation_may_have_a_name_that_is_no_text(tmp_path):
    path = save(tmp_path, lambda x: mb.relu(x=x), "mlprogram")
    [file] = path.rglob("*.mlmodel")
    spec = Specification.FromString(file.read_bytes())
    [block] = spec.mlProgram.functions["main"].block_specializations.values()
    block.operations[-1].attributes["name"].type.tensorType.rank = 1
    block.operations[-1].attributes["name"].type.tensorType.dimensions.add().constant.size = 1
    file.write_bytes(spec.SerializeToString())
    assert package.compile(path).task_count == 1


def refusals(model, file, seeds, path=None):
    """How many mutants are refused, and how many compile. Anything else raises."""
    outcomes = Counter()
    for seed in seeds:
        file.write_bytes(mutated(model, seed).SerializeToString())
        try:
            package.compile(path or file)
            outcomes["compiled"] += 1
        except package.InputError:
            outcomes["refused"] += 1
    return outcomes


@ROUNDS
@pytest.mark.ci
def test_mutated_onnx_models_compile_or_are_refused(tmp_path, rounds):
    outcomes = Counter()
    for seed in range(100):
        model = random_model(seed)[0] if seed % 3 else quantised(random_model(seed)[0], seed)
        outcomes += refusals(model, tmp_path / "m.onnx", range(seed * rounds, (seed + 1) * rounds))
    assert len(outcomes) == 2


@pytest.mark.ci
@ROUNDS
@pytest.mark.parametrize("form", ["mlprogram", "neuralnetwork"])
def test_mutated_core_ml_models_compile_or_are_refused(tmp_path, form, rounds):
    outcomes = Counter()
    for number, (layers, _) in enumerate(CASES.values()):
        path = save(tmp_path, layers, form)
        [file] = path.rglob("*.mlmodel") if path.is_dir() else [path]
        seeds = range(number * rounds, (number + 1) * rounds)
        outcomes += refusals(Specification.FromString(file.read_bytes()), file, seeds, path)
    assert len(outcomes) == 2
