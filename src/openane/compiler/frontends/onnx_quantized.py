"""ONNX's quantised operations, as float operations between a dequantisation and a quantisation."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.onnx_call import Call, Operation
from openane.compiler.frontends.onnx_operations import OPERATIONS
from openane.compiler.frontends.onnx_recurrent import lstm
from openane.compiler.ir.coding import Coding, linear_codings
from openane.compiler.ir.graph import Node
from openane.compiler.ops.arithmetic import add
from openane.compiler.ops.quantization import checked_scale, dequantize, quantize
from openane.compiler.ops.shaping import as_node, common_shape, known

REFUSED_SCHEMES = {
    **dict.fromkeys(
        ["DynamicQuantizeLinear", "ConvInteger", "MatMulInteger"],
        "it is supported only as quantize_dynamic writes it, with the sums scaled back to floats",
    ),
    **dict.fromkeys(
        ["com.microsoft.MatMulNBits", "com.microsoft.MatMulBnb4"],
        "packed n-bit weights are not supported; use the QDQ form",
    ),
}


def _quantize_linear(c: Call) -> Node:
    code = c.get("output_dtype") or TensorProto.UINT8
    expect(code in helper.get_all_tensor_dtypes(), f"there is no type {code}")
    kind = helper.tensor_dtype_to_np_dtype(code)
    return quantize(c.x, c[1], np.zeros((), kind) if c[2] is None else c[2])


def _dequantize_linear(c: Call) -> Node:
    if c.get("block_size") and isinstance(c[0], Node):
        raise Unsupported("blocked quantisation of activations is not supported")
    return as_node(dequantize(c[0], c[1], c[2], c.get("axis", 1)))


def _operand(c: Call, first: int, axis: int = 1) -> Any:
    return dequantize(c[first], c[first + 1], c[first + 2], axis)


def _float(kind: str, c: Call, *sources: Any) -> Node:
    if c.get("channels_last"):
        raise Unsupported("tensors with the channels last are not supported")
    call = replace(c, sources=list(sources), whole=[None] * len(sources))
    return as_node(OPERATIONS[kind](call))


def _result(c: Call, y: Node, first: int) -> Node:
    if c[first + 1] is None:
        raise Unsupported("its result needs a zero point, which tells its type")
    return quantize(y, c[first], c[first + 1])


def _bias(c: Call, index: int) -> Any:
    if c[index] is None:
        return None
    bias = known(c[index], "its bias")
    a, b = checked_scale(c[1]).ravel(), checked_scale(c[4]).ravel()
    common_shape(bias.shape, a.shape, b.shape)
    return bias * a * b


def _conv(c: Call) -> Node:
    return _result(c, _float("Conv", c, _operand(c, 0), _operand(c, 3, 0), _bias(c, 8)), 6)


def _matmul(c: Call) -> Node:
    return _result(c, _float("MatMul", c, _operand(c, 0, -2), _operand(c, 3, -1)), 6)


def _gemm(c: Call) -> Node:
    call = replace(c, attributes=c.attributes | {"beta": c.get("alpha", 1.0)})
    y = _float("Gemm", call, _operand(c, 0), _operand(c, 3, 1 - c.get("transB", 0)), _bias(c, 6))
    return y if c[7] is None else _result(c, y, 7)


def _elementwise(kind: str, sources: int, c: Call) -> Node:
    operands = (_operand(c, 3 * index) for index in range(sources))
    return _result(c, _float(kind, replace(c, opset=c.get("opset", 13)), *operands), 3 * sources)


def _concat(c: Call) -> Node:
    expect(len(c.sources) % 3 == 2, "each of its inputs needs a scale and a zero point")
    parts = (_operand(c, first) for first in range(2, len(c.sources), 3))
    return _result(c, _float("Concat", c, *parts), 0)


def _dynamic_matmul(c: Call) -> Node:
    y = _float("MatMul", c, c[0], _operand(c, 1, -1))
    return y if c[4] is None else add(y, c[4])


def _dynamic_lstm(c: Call) -> list[Node]:
    def weights(stored: int, scale: int) -> np.ndarray:
        codes, scales, zeros = (known(c[at], "its weights") for at in (stored, scale, scale + 1))
        expect(codes.ndim == 3 and scales.shape == zeros.shape, "its weights are malformed")
        expect(scales.shape in (codes.shape[:1], codes.shape[::2]), "its scales do not fit")
        scales, zeros = (x.reshape(len(codes), 1, -1).astype(np.float32) for x in (scales, zeros))
        return np.asarray((codes - zeros) * scales).swapaxes(1, 2)

    return lstm(replace(c, sources=[c[0], weights(1, 8), weights(2, 10), *c.sources[3:8]]))


_SOURCES = {"Add": 2, "Mul": 2} | dict.fromkeys(
    ["AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"], 1
)
QUANTIZED_OPERATIONS: dict[str, Operation] = {
    "DequantizeLinear": _dequantize_linear,
    "QLinearConv": _conv,
    "QLinearMatMul": _matmul,
    "QuantizeLinear": _quantize_linear,
    "com.microsoft.DynamicQuantizeLSTM": _dynamic_lstm,
    "com.microsoft.DynamicQuantizeMatMul": _dynamic_matmul,
    "com.microsoft.QGemm": _gemm,
    "com.microsoft.QLinearConcat": _concat,
    **{f"com.microsoft.QLinear{k}": partial(_elementwise, k, n) for k, n in _SOURCES.items()},
}
_WEIGHTS_AT = {"DequantizeLinear": [0], "QLinearConv": [3], "QLinearMatMul": [0, 3]}
_WEIGHTS_AT |= {"com.microsoft.QGemm": [3], "com.microsoft.DynamicQuantizeMatMul": [1]}


def weight_codings(kind: str, sources: list[Any]) -> list[Coding]:
    """The codings that a node's quantised constants may have."""
    padded: list[Any] = [*sources, None]
    triples = (padded[first : first + 3] for first in _WEIGHTS_AT.get(kind, ()))
    return [
        coding
        for stored, scale, zero in triples
        if not any(isinstance(each, Node) for each in (stored, scale, zero))
        for coding in linear_codings(stored, scale, 0 if zero is None else zero)
    ]
