"""An ONNX model's stored tensors, and the results of nodes whose inputs are all constant."""

import warnings
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from openane.compiler.errors import blaming_input
from openane.compiler.ir.graph import check_size

_LONGEST_SHAPE = 64


def array_of(tensor: TensorProto | onnx.SparseTensorProto) -> np.ndarray:
    name = tensor.name if isinstance(tensor, TensorProto) else tensor.values.name
    with blaming_input(f"its tensor {name!r} is damaged"):
        if isinstance(tensor, TensorProto):
            return numpy_helper.to_array(tensor)
        values, where = array_of(tensor.values), array_of(tensor.indices)
        check_size(tuple(tensor.dims), "a constant")
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        dense.flat[np.ravel_multi_index(where.T, dense.shape) if where.ndim > 1 else where] = values
        return dense


def fold(node: onnx.NodeProto, feeds: dict[str, Any], opsets: dict[str, int]) -> list[Any]:
    """A node's results, by ONNX's own reference code."""
    from onnx.reference import ReferenceEvaluator  # slow to import, and often not needed

    _check_result_size(node, feeds, opset := opsets.get("", 1))
    # The reference code has quantisation only from set 19 on, which keeps the older meaning.
    if node.op_type.endswith("uantizeLinear") and opset < 19:
        opsets = opsets | {"": 19}
    with (
        blaming_input("its constant value cannot be computed"),
        warnings.catch_warnings(action="ignore"),
    ):
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in names if name]
            for names in (feeds, node.output)
        )
        graph = helper.make_graph([node], "constant", inputs, outputs)
        made = ReferenceEvaluator(graph, opsets=opsets).run(None, feeds)
    return [np.asarray(value) if np.isscalar(value) else value for value in made]


def _check_result_size(node: onnx.NodeProto, feeds: dict[str, Any], opset: int) -> None:
    """Refuse a constant that is too large before any memory is taken for it."""
    try:
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        }
        small = {
            name: numpy_helper.from_array(x)
            for name, x in feeds.items()
            if x.size <= _LONGEST_SHAPE
        }
        schema = onnx.defs.get_schema(node.op_type, opset)
        results = onnx.shape_inference.infer_node_outputs(schema, node, types, small)
    except Exception:  # its errors have no common base, and computing the node will say more
        return
    for result in results.values():
        check_size(tuple(axis.dim_value for axis in result.tensor_type.shape.dim), "a constant")
