"""Weights that a model has compressed, weights that we compress, and kernels from L2."""

import numpy as np
import pytest

import openane
from openane.analysis.footprint import footprints
from openane.compiler.frontends.onnx_reader import ALL_OPERATIONS
from openane.compiler.ops.resampling import resize_bilinear
from testbenches.stimulus.onnx_models import Network, assert_close, check, run_float32, run_golden
from testbenches.tools.command_line import openane as command
from tests.compiler.shared_models import relative_error

ERRORS = {"int8": 0.01, "blockwise": 0.0075, "palette8": 0.009, "palette4": 0.11}
BITS = {"int8": 8, "blockwise": 8, "palette8": 8, "palette4": 4}


def forms(program):
    return set(footprints(program))


def layers(zeros=0.0):
    """Channels of very different sizes, one of them dead."""
    net, rng = Network(), np.random.default_rng(0)
    weights = rng.standard_normal((67, 64, 3, 3)) * (rng.random((67, 64, 3, 3)) >= zeros) / 24
    sizes = 2.0 ** rng.uniform(-6, 0, 67) * (np.arange(67) != 5)
    x = net.input(1, 64, 5, 6)
    y = net.Conv(x, weights * sizes[:, None, None, None], rng.normal(0, 0.02, 67), pads=[1] * 4)
    return net, net.Relu(y)


@pytest.mark.parametrize("form", ERRORS)
def test_a_float_model_is_compressed(tmp_path, form):
    net, y = layers()
    path, inputs = net.save(tmp_path / "m.onnx", y), net.random_inputs()
    program = openane.compile(path, weights=form)
    reported, stored = program.notes["compression"]["error"], footprints(program)[form]
    got, wanted = run_golden(program, inputs)[y], run_float32(net.model(y), inputs)[y]
    assert ERRORS[form] / 2 < reported < ERRORS[form]
    assert relative_error(got, wanted) == pytest.approx(reported, rel=0.3)
    assert stored.weights == 67 * 64 * 9
    assert 1 <= 8 * stored.stored_bytes / stored.weights / BITS[form] < 1.4

    plain = openane.compile(path, config="ulx3s", weights=form)
    assert forms(plain) == {"fp16"}
    assert run_golden(plain, inputs, "ulx3s")[y].tobytes() == got.tobytes()


def test_the_sparse_form_changes_no_bit(tmp_path):
    net, y = layers(zeros=0.6)
    path, inputs = net.save(tmp_path / "m.onnx", y), net.random_inputs()
    dense, sparse = openane.compile(path), openane.compile(path, weights="sparse")
    assert footprints(sparse)["sparse"].stored_bytes < 0.6 * footprints(dense)["fp16"].stored_bytes
    assert_close(run_golden(sparse, inputs), run_golden(dense, inputs), tolerance=0)


@pytest.mark.parametrize("form", ERRORS)
@pytest.mark.parametrize("size", [8000, 0.0002])
def test_samples_keep_compressed_layers_in_range(tmp_path, form, size):
    net, rng = Network(), np.random.default_rng(0)
    y = net.MatMul(net.input(4, 512), rng.standard_normal((512, 64)) / 30)
    inputs = {name: (x * size).astype("f2").astype("f4") for name, x in net.random_inputs().items()}
    program = openane.compile(net.save(tmp_path / "m.onnx", y), samples=inputs, weights=form)
    got, wanted = run_golden(program, inputs)[y], run_float32(net.model(y), inputs)[y]
    assert "fp16" not in forms(program) and relative_error(got, wanted) < 1.2 * ERRORS[form]


def test_a_resize_is_not_rounded(tmp_path):
    net = Network()
    y = net.Resize(net.input(1, 2, 70, 90), "", "", [1, 2, 97, 61], mode="linear")
    program = openane.compile(net.save(tmp_path / "m.onnx", y), weights="palette4")
    assert program.notes["compression"] == {"error": 0} and forms(program) == {"fp16"}


@pytest.mark.parametrize(
    ("scales", "options", "limit", "form"),
    [
        ((), {}, 128, "int8"),
        ((24,), {"axis": 1}, 128, "int8"),
        ((24,), {"axis": 1}, 8, "palette4"),
        ((4, 24), {"axis": 0, "block_size": 12}, 128, "blockwise"),
        ((48, 2), {"axis": 1, "block_size": 12}, 128, "fp16"),
    ],
)
def test_onnx_weights_keep_their_form(scales, options, limit, form):
    net, rng = Network(), np.random.default_rng(0)
    stored = rng.integers(-limit, limit, (48, 24)).astype(np.int8)
    weights = net.DequantizeLinear(stored, rng.uniform(0.001, 0.01, scales), **options)
    y = net.Mul(net.MatMul(net.input(3, 48), weights), rng.uniform(-2, 2, 24))
    assert forms(check(net, y, tolerance=0.002)) == {form}


def test_the_command_reports_size_and_error(capsys, tmp_path):
    net, y = layers()
    path, output = net.save(tmp_path / "m.onnx", y), tmp_path / "m.hwx"
    done = command(capsys, "compile", str(path), "-o", str(output), "--weights", "palette4")
    size = footprints(openane.load(output))["palette4"].stored_bytes
    assert f"38,592 palette4 weights in {size:,} bytes" in done.out
    assert "changes the weights by 9." in done.out and "for this engine only" in done.err


def test_an_unknown_form_is_refused():
    with pytest.raises(openane.InputError, match="unknown form of weights 'int4': use fp16, int8"):
        openane.compile("m.onnx", weights="int4")


@pytest.mark.parametrize("shape", [(3, 20, 9), (1, 4, 9)])
def test_a_run_time_matrix_stays_in_l2_if_the_build_can_read_it_there(shape):
    net = Network()
    y = net.MatMul(net.Tanh(net.input(*shape)), net.input(shape[0], 9, 14))
    for has_path in (True, False):
        program = check(net, y, config=openane.Config(l2_kernels=has_path))
        assert {task.kernel_place for task in program.tasks if task.convolves} == {has_path}


def forms_as_int8(tmp_path, net, y):
    return set(footprints(openane.compile(net.save(tmp_path / "m.onnx", y), weights="int8")))


def test_constants_are_weights_whatever_multiplies_by_them(tmp_path):
    net = Network(opset=23)
    keys, values = np.random.default_rng(0).standard_normal((2, 1, 1, 64, 64))
    y = net.Attention(net.input(1, 1, 8, 64), keys, values)
    assert forms_as_int8(tmp_path, net, y) == {"int8"}


def test_our_own_kernels_are_no_weights_whatever_the_operator_is_called(tmp_path, monkeypatch):
    monkeypatch.setitem(
        ALL_OPERATIONS, "ConvInteger", lambda c: resize_bilinear(c.x, [90], "half_pixel")
    )
    net = Network()
    x = net.input(1, 2, 64)
    assert forms_as_int8(tmp_path, net, net.ConvInteger(x, x)) == {"fp16"}


def test_a_poolings_kernel_is_not_compressed(tmp_path):
    net = Network()
    y = net.AveragePool(net.input(1, 256, 5, 5), kernel_shape=[3, 3])
    assert forms_as_int8(tmp_path, net, y) == {"fp16"}
