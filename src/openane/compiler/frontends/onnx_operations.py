"""ONNX's operations of every operator set, but for the quantised ones, which are made of these."""

from openane.compiler.frontends.onnx_call import Operation
from openane.compiler.frontends.onnx_elementwise import ELEMENTWISE_OPERATIONS
from openane.compiler.frontends.onnx_indexing import INDEXING_OPERATIONS
from openane.compiler.frontends.onnx_layers import LAYER_OPERATIONS
from openane.compiler.frontends.onnx_recurrent import RECURRENT_OPERATIONS
from openane.compiler.frontends.onnx_reductions import REDUCING_OPERATIONS
from openane.compiler.frontends.onnx_sequences import SEQUENCE_OPERATIONS
from openane.compiler.frontends.onnx_shapes import SHAPING_OPERATIONS
from openane.compiler.frontends.onnx_signals import SIGNAL_OPERATIONS

OPERATIONS: dict[str, Operation] = {
    **ELEMENTWISE_OPERATIONS,
    **INDEXING_OPERATIONS,
    **LAYER_OPERATIONS,
    **RECURRENT_OPERATIONS,
    **REDUCING_OPERATIONS,
    **SEQUENCE_OPERATIONS,
    **SHAPING_OPERATIONS,
    **SIGNAL_OPERATIONS,
}
