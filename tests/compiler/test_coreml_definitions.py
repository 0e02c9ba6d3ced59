"""Core ML against numpy, by the definitions in MIL and in NeuralNetwork.proto."""

import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder

import openane
from testbenches.stimulus.onnx_models import run_golden
from tests.compiler.coreml_layers import save
from tests.compiler.random_programs import RandomProgram


def check_program(folder, seed, form):
    made = RandomProgram(seed)
    path = save(folder, made.build, form, made.x.shape)
    [got] = run_golden(openane.compile(path), {"x": made.x}).values()
    assert got.shape == made.y.shape
    np.testing.assert_allclose(got, made.y, atol=0.005 * max(1, np.abs(made.y).max()))


@pytest.mark.ci
@pytest.mark.parametrize("form", ["mlprogram", "neuralnetwork"])
@pytest.mark.parametrize("seed", range(40))
def test_random_program(tmp_path, seed, form):
    check_program(tmp_path, seed, form)


@pytest.mark.long
@pytest.mark.parametrize("form", ["mlprogram", "neuralnetwork"])
def test_many_random_programs(tmp_path, form):
    for seed in range(40, 500):
        check_program(tmp_path, seed, form)


X = np.arange(120.0).reshape(2, 3, 4, 1, 5)


def older(folder, add, shape=X.shape, declared=None):
    output = None if declared is None else datatypes.Array(*declared)
    builder = NeuralNetworkBuilder(
        [("x", datatypes.Array(*shape))], [("y", output)], disable_rank5_shape_mapping=True
    )
    add(builder)
    (path := folder / "m.mlmodel").write_bytes(builder.spec.SerializeToString())
    return run_golden(openane.compile(path), {"x": X.reshape(shape)})["y"]


def test_permute_and_reshape_leave_the_batch_alone(tmp_path):
    permuted = older(tmp_path, lambda b: b.add_permute("p", (3, 1, 2, 0), "x", "y"))
    assert permuted.tolist() == X.transpose(4, 1, 2, 3, 0).tolist()
    reshaped = older(tmp_path, lambda b: b.add_reshape("r", "x", "y", (4, 5, 1, 2), 0))
    assert reshaped.swapaxes(0, 1).tolist() == X.swapaxes(0, 1).reshape(3, 4, 5, 1, 2).tolist()


def test_a_result_must_have_its_declared_shape(tmp_path):
    def add(builder):
        builder.add_activation("a", "RELU", "x", "y")

    with pytest.raises(openane.InputError, match=r"but the model declares \(7,\)"):
        older(tmp_path, add, declared=(7,))

    def add_with_shape(builder):
        add(builder)
        builder.nn_spec.layers[0].outputTensor.add(rank=2, dimValue=[12, 10])

    with pytest.raises(openane.InputError, match=r"a \(activation\): its result has the shape"):
        older(tmp_path, add_with_shape)


@pytest.mark.parametrize("form", ["mlprogram", "neuralnetwork"])
def test_an_empty_last_window_is_refused(tmp_path, form):
    pool = {"kernel_sizes": [1, 1], "strides": [2, 2], "pad_type": "valid", "ceil_mode": True}
    with pytest.raises(openane.InputError, match="last window is empty"):
        openane.compile(save(tmp_path, lambda x: mb.max_pool(x=x, **pool), form))


def test_integers_in_a_program(tmp_path):
    def square(x):
        count = mb.reduce_sum(x=mb.cast(x=mb.greater(x=x, y=0.0), dtype="int32"))
        return mb.mul(x=count, y=count)

    path = save(tmp_path, square, "mlprogram", (100,))
    with pytest.raises(openane.InputError, match="may have integers from 0 to 10,000"):
        openane.compile(path)
    assert openane.measure_accuracy(path, 45 - np.arange(100)).error == 0
