"""The ONNX front end where a definition is easy to misread, and what a job may cost."""

import numpy as np
import pytest

import openane
from openane.compiler import task_count
from testbenches.stimulus.onnx_models import Network, check, compile_proto, run_float32

VALUES = np.random.default_rng(0).standard_normal((2, 3, 4, 4))
THREE = np.array([0.5, 2, 1.5])


@pytest.mark.parametrize(
    ("opset", "kind", "constants", "attributes"),
    [
        (11, "LogSoftmax", [], {"axis": 1}),
        (9, "BatchNormalization", [THREE] * 4, {}),
        (15, "BatchNormalization", [THREE] * 4, {}),
        (13, "LRN", [], {"size": 3, "alpha": 0.5}),
        (13, "LpNormalization", [], {"p": 1, "axis": 1}),
    ],
)
def test_a_layer_on_constants(opset, kind, constants, attributes):
    net = Network(opset)
    folded = getattr(net, kind)(VALUES, *constants, **attributes)
    assert check(net, net.Add(net.input(*VALUES.shape), folded), tolerance=0.001).task_count == 1


@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_tensorflows_half_pixels_leave_other_axes_alone(mode):
    net = Network(11)
    options = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "ceil"}
    roi = np.zeros(0)
    check(net, net.Resize(net.input(2, 3, 4, 5), roi, [1.0, 1, 2, 3], mode=mode, **options))


def test_cast_like_gives_integers_too():
    net = Network()
    x = net.input(2, 6)
    check(net, net.Reshape(x, net.CastLike([4.2, 3.9], net.Shape(x))))


@pytest.mark.parametrize("slopes", [np.full((2, 3), 0.5), VALUES[:, :, 0, 0]])
def test_slopes_broadcast_whether_or_not_they_are_equal(slopes):
    net = Network()
    check(net, net.PRelu(net.input(3), slopes))


def sequence(build, axis="length"):
    net = Network()
    return net, build(net, net.input(axis, 4, name="x"))


MIXING = {
    "mean": lambda net, x: net.Sub(x, net.ReduceMean(x, [0])),
    "softmax": lambda net, x: net.Softmax(x, axis=0),
    "reversal": lambda net, x: net.Slice(x, [-1], [-99], [0], [-1]),
    "head": lambda net, x: net.Slice(x, [0], [3], [0]),
    "index": lambda net, x: net.Gather(x, [3]),
    "turned": lambda net, x: net.Transpose(x),
    "length": lambda net, x: net.Div(x, net.CastLike(net.Shape(x, end=1), x)),
}


@pytest.mark.parametrize("axis", ["length", None])
@pytest.mark.parametrize("name", MIXING)
def test_a_first_axis_that_is_computed_along_is_no_batch(tmp_path, name, axis):
    (net, y), x = sequence(MIXING[name], axis), VALUES.reshape(-1, 4)[:5].astype("f4")
    program = openane.compile(net.save(tmp_path / "m.onnx", y), samples=x)
    with openane.Engine("golden") as engine:
        got = engine.run(program, x).outputs[y]
    np.testing.assert_allclose(
        got, run_float32(net.model(y), {"x": x})[y], atol=0.003, strict=False
    )
    assert program.inputs[0].shape == (5, 4)


def test_a_program_for_one_step_of_a_sequence_takes_no_batch(tmp_path):
    net, y = sequence(MIXING["mean"])
    program = openane.compile(net.save(tmp_path / "m.onnx", y))
    with openane.Engine("golden") as engine:
        assert engine.run(program, np.ones((5, 1, 4))).batch == 5
        with pytest.raises(openane.InputError, match="no batch: compile it with --shape x=5,4"):
            engine.run(program, np.ones((5, 4)))


def test_a_true_batch_runs_item_by_item(tmp_path):
    net, y = sequence(lambda net, x: net.Softmax(net.MatMul(x, VALUES[0, 0])))
    program = openane.compile(net.save(tmp_path / "m.onnx", y), samples=np.ones((5, 4)))
    assert program.inputs[0].shape == (1, 4) and "not_batches" not in program.notes


@pytest.mark.parametrize(
    ("mode", "length"), [("linear", 48_000), ("linear", 16_000), ("nearest", 16_000)]
)
def test_resampling_a_second_of_audio(mode, length):
    net = Network()
    options = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    y = net.Resize(net.input(1, 44_100), "", "", [1, length], **options)
    program = compile_proto(net.model(y))
    x, places = net.random_inputs()["x0"][0], np.arange(length) * 44_100 / length
    wanted = np.interp(places if mode == "linear" else np.ceil(places - 0.5), range(44_100), x)
    with openane.Engine("golden") as engine:
        np.testing.assert_allclose(engine.run(program, x).outputs[y][0], wanted, atol=0.005)
    assert sum(buffer.size for buffer in program.buffers) < 20 << 20 and program.task_count < 500


@pytest.mark.parametrize(
    "constant",
    [
        lambda net: net.Tile([1.0, 2.0], [1 << 40]),
        lambda net: net.Range(0.0, 1e12, 1.0),
        lambda net: net.ConstantOfShape([1 << 20, 1 << 20]),
        lambda net: net.Expand([1.0], [1 << 20, 1 << 20]),
        lambda net: net.Pad([1.0], [0, 1 << 40]),
        lambda net: net.Add(np.ones((1 << 18, 1)), np.ones(1 << 18)),
    ],
)
def test_a_huge_constant_is_refused_before_it_is_made(constant):
    net = Network()
    with pytest.raises(openane.InputError, match="too large"):
        compile_proto(net.model(net.Add(net.input(1), constant(net))))


def test_too_many_tasks_are_refused_before_any_is_made(monkeypatch):
    net = Network()
    with pytest.raises(openane.InputError, match="it needs 70,000 tasks"):
        compile_proto(net.model(net.Conv(net.input(70_000, 1, 3), np.ones((1, 1, 2)))))
    monkeypatch.setattr(task_count, "MAX_TASKS", 2)
    with pytest.raises(openane.InputError, match="it needs 3 tasks"):
        compile_proto(net.model(net.Tanh(net.Tanh(net.Tanh("x0")))))


def test_resizing_a_long_axis_between_others():
    net = Network()
    check(net, net.Resize(net.input(1, 2, 1500, 3), "", "", [1, 2, 1111, 4], mode="linear"))
