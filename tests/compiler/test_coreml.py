"""Both Core ML formats, as coremltools writes them, against onnxruntime on the same layer."""

import json
import shutil

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder, quantization_utils

import openane
from openane.analysis.footprint import footprints
from testbenches.stimulus.onnx_models import Network, assert_close, run_float32, run_golden
from tests.compiler.coreml_layers import CASES, FOUR, SHAPE, save


@pytest.mark.parametrize("form", ["mlprogram", "neuralnetwork"])
@pytest.mark.parametrize("name", CASES)
def test_layer(tmp_path, name, form):
    in_mil, in_onnx = CASES[name]
    net = Network()
    y, inputs = in_onnx(net, net.input(*SHAPE, name="x")), net.random_inputs()
    [got] = run_golden(openane.compile(save(tmp_path, in_mil, form)), inputs).values()
    assert_close({y: got}, run_float32(net.model(y), inputs))


@pytest.mark.parametrize("form", ["mlprogram", "neuralnetwork"])
def test_an_image_classifier(tmp_path, form):
    image = ct.ImageType("x", (1, 3, 2, 2), 0.5, [1, 2, 3], ct.colorlayout.BGR)
    options = {"inputs": [image], "classifier_config": ct.ClassifierConfig(list("abc"))}
    path = save(tmp_path, lambda x: mb.reduce_mean(x=x, axes=[2, 3]), form, (1, 3, 2, 2), **options)
    program = openane.compile(path)
    [got] = run_golden(program, {"x": np.full((1, 3, 2, 2), 20)}).values()
    assert (got.tolist(), program.notes["class_labels"]) == ([[11, 12, 13]], ["a", "b", "c"])


def test_a_flexible_shape_takes_its_default_or_the_users(tmp_path):
    def flatten(x):
        rows = mb.mul(x=mb.gather(x=mb.shape(x=x), indices=[1]), y=2)
        return mb.relu(x=mb.reshape(x=x, shape=mb.concat(values=[rows, [-1]], axis=0)))

    free = ct.TensorType("x", (1, ct.RangeDim(1, 9, default=3), 4))
    shape = (1, ct.converters.mil.mil.get_new_symbol(), 4)
    path = save(tmp_path, flatten, "mlprogram", shape, inputs=[free])
    assert openane.compile(path).outputs[0].shape == (6, 2)
    assert openane.compile(path, shapes={"x": (1, 5, 4)}).outputs[0].shape == (10, 2)


@pytest.mark.parametrize(("bits", "mode"), [(16, "linear"), (8, "linear"), (6, "linear_lut")])
def test_older_layers_with_quantized_weights(tmp_path, bits, mode):
    dense = np.random.default_rng(1).standard_normal((5, 144)).astype("f4")
    builder = NeuralNetworkBuilder([("x", datatypes.Array(4, 6, 6))], [("y", datatypes.Array(5))])
    builder.add_scale("scale", FOUR, -FOUR, True, "x", "scaled", [4], [4])
    builder.add_permute("permute", (0, 1, 3, 2), "scaled", "turned")
    builder.add_flatten("flatten", 1, "turned", "flat")
    builder.add_inner_product("dense", dense, None, 144, 5, False, "flat", "y")
    spec = quantization_utils.quantize_weights(ct.models.MLModel(builder.spec), bits, mode)
    spec = spec.get_spec() if isinstance(spec, ct.models.MLModel) else spec
    (path := tmp_path / "m.mlmodel").write_bytes(spec.SerializeToString())
    x = np.random.default_rng(2).standard_normal((4, 6, 6))
    wanted = dense @ (x * FOUR[:, None, None] - FOUR[:, None, None]).transpose(2, 1, 0).ravel()
    got = run_golden(openane.compile(path), {"x": x})
    assert_close(got, {"y": wanted}, tolerance=max(0.002, 6 * 2.0**-bits))


@pytest.mark.parametrize("form", ["mlprogram", "neuralnetwork"])
def test_every_unsupported_layer_is_named(tmp_path, form):
    path = save(tmp_path, lambda x: mb.acos(x=mb.relu(x=mb.tan(x=x, name="a")), name="b"), form)
    with pytest.raises(openane.InputError, match=r"(?s)2 nodes.* a \(tan\).* b \(acos\)"):
        openane.compile(path)


def test_a_damaged_package_is_refused(tmp_path):
    original = save(tmp_path, CASES["conv"][0], "mlprogram")
    folder = "Data/com.apple.CoreML"
    escaping = {"rootModelIdentifier": "a", "itemInfoEntries": {"a": {"path": "../../x"}}}
    damage = [
        ("Manifest.json", lambda old: old[:20], "Manifest.json is damaged"),
        ("Manifest.json", lambda old: json.dumps(escaping).encode(), "outside the package"),
        (f"{folder}/model.mlmodel", lambda old: old[:-50], "damaged"),
        (f"{folder}/weights/weight.bin", lambda old: old[:-100], "weights are damaged"),
        (f"{folder}/weights/weight.bin", lambda old: b"", "weights are damaged"),
    ]
    for number, (name, change, message) in enumerate(damage):
        copy = shutil.copytree(original, tmp_path / f"{number}.mlpackage")
        (copy / name).write_bytes(change((copy / name).read_bytes()))
        with pytest.raises(openane.InputError, match=message):
            openane.compile(copy)


def test_weights_that_are_compressed_twice(tmp_path):
    from coremltools.optimize import coreml as optimize

    dense = np.random.default_rng(1).integers(-1, 2, (64, 64)).astype("f4")
    path = save(
        tmp_path, lambda x: mb.linear(x=x, weight=dense), "mlprogram", (1, 64),
        minimum_deployment_target=ct.target.iOS18,
    )  # fmt: skip
    model = ct.models.MLModel(str(path), skip_model_load=True)
    pruning = optimize.OptimizationConfig(optimize.OpThresholdPrunerConfig(0.5, 0.1))
    rounding = optimize.OptimizationConfig(optimize.OpLinearQuantizerConfig())
    model = optimize.linear_quantize_weights(optimize.prune_weights(model, pruning), rounding, True)
    model.save(str(path := tmp_path / "twice.mlpackage"))
    x = np.random.default_rng(2).standard_normal((1, 64))
    [got] = run_golden(openane.compile(path), {"x": x}).values()
    assert_close({"y": got}, {"y": x @ dense.T})


@pytest.mark.parametrize(
    ("method", "options", "form"),
    [
        ("linear", {}, "int8"),
        ("linear", {"granularity": "per_tensor", "mode": "linear", "dtype": "uint8"}, "int8"),
        ("linear", {"granularity": "per_block", "block_size": 16}, "blockwise"),
        ("linear", {"dtype": "int4"}, "palette4"),
        ("linear", {"mode": "linear"}, "fp16"),
        ("palette", {"mode": "uniform", "nbits": 2}, "palette4"),
        ("palette", {"mode": "uniform", "nbits": 6}, "palette8"),
        ("palette", {"mode": "uniform", "nbits": 4, "enable_per_channel_scale": True}, "fp16"),
        ("prune", {"target_sparsity": 0.6}, "sparse"),
    ],
)
def test_compressed_weights_keep_their_form_and_values(tmp_path, method, options, form):
    from coremltools.optimize import coreml as optimize

    compress, settings = {
        "linear": (optimize.linear_quantize_weights, optimize.OpLinearQuantizerConfig),
        "palette": (optimize.palettize_weights, optimize.OpPalettizerConfig),
        "prune": (optimize.prune_weights, optimize.OpMagnitudePrunerConfig),
    }[method]
    dense = np.random.default_rng(1).standard_normal((48, 64, 1)).astype("f4")
    path = save(
        tmp_path, lambda x: mb.conv(x=x, weight=dense), "mlprogram", (1, 64, 64),
        minimum_deployment_target=ct.target.iOS18,
    )  # fmt: skip
    model = ct.models.MLModel(str(path), skip_model_load=True)
    model = compress(model, optimize.OptimizationConfig(settings(**options)))
    model.save(str(path := tmp_path / "compressed.mlpackage"))
    kept, expanded = openane.compile(path), openane.compile(path, weights="fp16")
    assert set(footprints(kept)) == {form} and set(footprints(expanded)) == {"fp16"}
    [got], [wanted] = (run_golden(x, {"x": np.eye(64)}).values() for x in (kept, expanded))
    np.testing.assert_allclose(got, wanted, rtol=2.0**-10, atol=2.0**-14)
