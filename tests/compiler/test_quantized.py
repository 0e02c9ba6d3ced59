"""Quantised ONNX models, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import openane
from testbenches.stimulus.onnx_models import Network, compile_proto, run_float32, run_golden

ZEROS = [np.uint8(0), np.uint8(131), np.int8(0), np.int8(-37)]
STEP = 1 / 31


class Quantized(Network):
    """Builds each layer in the QDQ or the QOperator form. Every activation has the scale STEP."""

    def __init__(self, form="QDQ", zero=ZEROS[1]):
        super().__init__()
        self.form, self.scheme, self.rng = form, (STEP, zero), np.random.default_rng(0)

    def model(self, *outputs):
        model = super().model(*outputs)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def q(self, x):
        return self.QuantizeLinear(x, *self.scheme)

    def dq(self, x):
        return self.DequantizeLinear(x, *self.scheme)

    def weights(self, shape, zero, channels, terms):
        """Within 7 bits, or onnxruntime's own sums saturate on some processors."""
        stored = (self.rng.integers(-60, 61, shape) + int(zero)).astype(zero.dtype)
        return stored, self.rng.uniform(0.5, 1, channels) / 35 / terms**0.5, np.full(channels, zero)

    def conv(self, x, cin, cout, kernel=1, group=1, zero=ZEROS[2], relu=False, **options):
        shape = (cout, cin // group, kernel, kernel)
        w = self.weights(shape, zero, cout, np.prod(shape[1:]))
        bias = self.rng.integers(-999, 999, cout).astype(np.int32)
        options["group"] = group
        if self.form == "QOperator":
            return self.QLinearConv(x, *self.scheme, *w, *self.scheme, bias, **options)
        constants = (
            self.DequantizeLinear(*w, axis=0),
            self.DequantizeLinear(bias, w[1] * STEP, axis=0),
        )
        y = self.Conv(self.dq(x), *constants, **options)
        return self.q(self.Relu(y) if relu else y)

    def matmul(self, x, cin, cout):
        w = self.weights((cin, cout), ZEROS[2], cout, cin)
        if self.form == "QOperator":
            return self.QLinearMatMul(x, *self.scheme, *w, *self.scheme)
        return self.q(self.MatMul(self.dq(x), self.DequantizeLinear(*w, axis=1)))


def check(net, y, config="m1", samples=False, share=0.12):
    """Few results differ, and those by one step: fp16 moves some values across a tie."""
    model, inputs = net.model(net.dq(y)), net.random_inputs()
    inputs = {name: np.rint(x / STEP).astype("f4") * np.float32(STEP) for name, x in inputs.items()}
    program = compile_proto(model, config, inputs if samples else None)
    [got] = run_golden(program, inputs, config).values()
    [wanted] = run_float32(model, inputs).values()
    steps = np.abs(np.rint((got - wanted) / STEP))
    assert got.shape == wanted.shape and len(np.unique(wanted)) > 5
    assert steps.max() <= 1 and steps.mean() < share
    return program


def modes(program):
    return [task.int8_mode for task in program.tasks if task.convolves]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("zero", ZEROS, ids=repr)
def test_layers_hand_int8_to_each_other(form, zero):
    net = Quantized(form, zero)
    x = net.conv(net.q(net.input(1, 3, 11, 9)), 3, 13, 3, pads=[1] * 4, strides=[2, 2], relu=True)
    pool = {"kernel_shape": [2, 2], "pads": [1, 1, 0, 0]}
    x = net.MaxPool(x, **pool) if form == "QOperator" else net.q(net.MaxPool(net.dq(x), **pool))
    x = net.conv(x, 13, 13, 3, group=13, pads=[1] * 4)
    program = check(net, net.conv(x, 13, 20))
    assert modes(program) == [1, 0, 1] and program.task_count == 6
    assert all(t.source1_type == t.result_type == 1 for t in program.tasks[1:-1])


@pytest.mark.parametrize(
    ("layer", "in_int8_mode"),
    [
        ({"zero": np.uint8(120)}, 1),
        ({"zero": np.uint8(70), "kernel": 3, "pads": [2, 0, 1, 1]}, 1),
        ({"group": 3, "kernel": 2}, 1),
        ({"group": 4}, 0),
        ({"kernel": 3, "dilations": [2, 3], "pads": [2] * 4}, 1),
        ({"kernel": 4, "strides": [4, 3]}, 1),
    ],
)
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_convolution(form, layer, in_int8_mode):
    net = Quantized(form)
    y = net.conv(net.q(net.input(2, 12, 12, 13)), 12, 12, **layer)
    assert set(modes(check(net, y))) == {in_int8_mode}


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("shape", [(1, 33), (5, 33), (2, 7, 33)])
def test_linear_layers(form, shape):
    net = Quantized(form)
    y = net.matmul(net.matmul(net.q(net.input(*shape)), 33, 21), 21, 40)
    assert modes(check(net, y, samples=True)) == [1, 1]


def test_tensors_larger_than_l2():
    net = Quantized()
    y = net.conv(net.conv(net.q(net.input(1, 5, 40, 70)), 5, 9, 3), 9, 3, 3, pads=[1] * 4)
    check(net, y, openane.Config(l2_bytes=8192))


def test_quantised_values_can_be_split_and_joined():
    net = Quantized("QOperator")
    left, right = net.Split(net.q(net.input(1, 10, 4, 6)), [3, 7], axis=1, outputs=2)
    joined = net.Transpose(net.Concat(net.conv(right, 7, 5), left, axis=1), perm=[0, 1, 3, 2])
    assert modes(check(net, net.conv(joined, 8, 8))) == [1, 1]


@pytest.mark.parametrize(
    ("kind", "sources", "options"),
    [
        ("Add", 2, {}),
        ("Mul", 2, {}),
        ("Sigmoid", 1, {}),
        ("LeakyRelu", 1, {"alpha": 0.13}),
        ("Softmax", 1, {"axis": -1, "opset": 13}),
        ("GlobalAveragePool", 1, {}),
        ("AveragePool", 1, {"kernel_shape": [3, 3]}),
    ],
)
def test_onnxruntimes_own_operations(kind, sources, options):
    net = Quantized()
    parts = [x for _ in range(sources) for x in (net.q(net.input(1, 40, 3, 5)), *net.scheme)]
    add = getattr(net, f"QLinear{kind}")
    check(net, add(*parts, *net.scheme, domain="com.microsoft", **options))


def test_onnxruntimes_own_gemm_and_concat():
    net = Quantized()
    x, w = net.q(net.input(3, 20)), net.weights((9, 20), ZEROS[2], 9, 20)
    bias, microsoft = np.arange(9, dtype=np.int32) * 300, {"domain": "com.microsoft"}
    y = net.QGemm(x, *net.scheme, *w, bias, *net.scheme, transB=1, alpha=0.7, **microsoft)
    joined = net.QLinearConcat(*net.scheme, y, *net.scheme, x, 0.02, ZEROS[1], axis=1, **microsoft)
    assert modes(check(net, joined)) == [1]


@pytest.mark.parametrize(("spread", "in_int8_mode"), [(60, 1), (127, 0)])
def test_weights_with_a_zero_point_for_each_channel(spread, in_int8_mode):
    net = Quantized()
    stored, scales, zeros = net.weights((6, 6, 1, 1), ZEROS[2], 6, 24)
    stored[:, :2, 0, 0] = -spread, spread
    w = net.DequantizeLinear(stored, scales, zeros + np.arange(-9, 9, 3, dtype=np.int8), axis=0)
    program = check(net, net.q(net.Conv(net.dq(net.q(net.input(1, 6, 5, 5))), w)))
    assert modes(program) == [in_int8_mode] and program.task_count == 3


def stays_int8(program):
    return all(task.source1_type == task.result_type == 1 for task in program.tasks[1:-1])


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("config", ["m1", openane.Config(l2_bytes=4096)], ids=["l2", "memory"])
def test_a_residual_block_stays_int8(form, config):
    net = Quantized(form)
    x = net.q(net.input(2, 5, 37, 33))
    a = net.conv(x, 5, 7, 3, pads=[1] * 4, strides=[2, 2])
    b, other = net.conv(x, 5, 7, strides=[2, 2]), (0.0113, np.uint8(100))
    if form == "QDQ":
        y = net.q(net.Relu(net.Add(net.dq(a), net.DequantizeLinear(b, *other))))
    else:
        y = net.QLinearAdd(a, *net.scheme, b, *other, *net.scheme, domain="com.microsoft")
    program = check(net, y, config, share=0.2)
    adds = [task for task in program.tasks if task.has_source2]
    assert [task.source2_type for task in adds] == [1] and stays_int8(program)


def test_a_sum_may_have_one_float_term_and_a_float_result():
    net = Quantized()
    a, b = (
        net.dq(net.q(net.input(2, 3, 4, 5))),
        net.Transpose(net.input(2, 4, 5, 3), perm=[0, 3, 1, 2]),
    )
    program = check(net, net.q(net.Abs(net.Sub(b, a))))
    assert [task.source1_type for task in program.tasks if task.has_source2] == [1]


@pytest.mark.parametrize("zero", [np.int8(-128), np.int8(5)])
def test_relu6_pooling_and_a_classifier_stay_int8(zero):
    net = Quantized(zero=zero)
    x = net.dq(net.q(net.input(1, 9, 8, 8)))
    w = net.DequantizeLinear(*net.weights((9, 1, 3, 3), ZEROS[2], 9, 1), axis=0)
    x = net.dq(net.q(net.Clip(net.Conv(x, w, group=9), 0.0, 3.0)))
    x = net.dq(net.q(net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])))
    program = check(net, net.matmul(net.q(net.Flatten(net.GlobalAveragePool(x))), 9, 30))
    assert program.task_count == 6 and stays_int8(program)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda net, x: net.DynamicQuantizeLinear(x, outputs=3)[0], "as quantize_dynamic writes"),
        (lambda net, x: net.MatMulInteger(net.q(x), np.ones((4, 4), "i1")), "sums scaled back"),
        (lambda net, x: net.QuantizeLinear(x, 0.1, np.int16(0)), "int16 activations"),
        (lambda net, x: net.QuantizeLinear(x, 0.1, output_dtype=TensorProto.INT4), "int4 activ"),
        (lambda net, x: net.QuantizeLinear(x, 0.1, output_dtype=TensorProto.FLOAT8E5M2), "float8"),
        (lambda net, x: net.QuantizeLinear(x, [0.1, 0.2], axis=0), "per-axis"),
        (lambda net, x: net.QuantizeLinear(x, net.ReduceMax(x)), "its scale must be constant"),
        (lambda net, x: net.QuantizeLinear(x, 0.0), "scale is not positive"),
    ],
)
def test_an_unsupported_scheme_is_refused_by_name(build, reason):
    net = Quantized()
    with pytest.raises(openane.InputError, match=reason):
        compile_proto(net.model(build(net, net.input(2, 4))))


def test_a_size_without_int8_refuses_by_name():
    net = Quantized()
    with pytest.raises(openane.InputError, match="option int8, which configuration 'ulx3s'"):
        compile_proto(net.model(net.dq(net.q(net.input(2, 4)))), "ulx3s")


def test_a_dead_channel_keeps_its_bias_and_the_layer_its_mode():
    net = Quantized("QOperator")
    stored, scales, zeros = net.weights((6, 4, 1, 1), ZEROS[2], 6, 4)
    scales[2], bias = 2e-8, np.array([0, 0, 2**31 - 2**20, 0, 0, 0], np.int32)
    x = net.q(net.input(1, 4, 5, 5))
    y = net.QLinearConv(x, *net.scheme, stored // 4, scales, zeros, *net.scheme, bias)
    assert modes(check(net, y)) == [1]
