"""Reading a Core ML ML Program, through the MIL loader of coremltools."""

import os
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from openane.compiler.errors import Unsupported, blaming_input
from openane.compiler.frontends.mil_indexing import INDEXING_OPERATIONS
from openane.compiler.frontends.mil_operations import CONSTANT_OPERATIONS, OPERATIONS, Call
from openane.compiler.frontends.mil_recurrent import RECURRENT_OPERATIONS
from openane.compiler.frontends.translation import Translation, check_shape
from openane.compiler.frontends.weight_blobs import BlobReader
from openane.compiler.ir.coding import Coding, linear_codings, palette_codings
from openane.compiler.ir.evaluate import computed
from openane.compiler.ir.graph import Node, check_size
from openane.compiler.ops.arithmetic import check_integer_power
from openane.compiler.ops.shaping import as_node
from openane.isa.files import refuse_lfs_pointer

_ROUNDING = ("real_div", "reduce_mean", "reduce_l2_norm", "reduce_log_sum", "reduce_log_sum_exp")
"""Operations whose results would have to be rounded to be integers."""
ALL_OPERATIONS = OPERATIONS | INDEXING_OPERATIONS | RECURRENT_OPERATIONS


def add_program(translation: Translation, spec: Any, weights: Path | None) -> dict[str, str]:
    """Returns the tensor of each output, by that one's name."""
    loader = import_module("coremltools.converters.mil.frontend.milproto.load")
    if loader.BlobReader is None:  # as with a Python for which coremltools has no native library
        vars(loader)["BlobReader"] = BlobReader
    for file in weights.glob("*") if weights else ():
        refuse_lfs_pointer(file)
    _check_sizes(spec)
    # The loader checks each operation's inputs and types against its definition.
    with blaming_input(f"its program or its weights are {'damaged' if weights else 'missing'}"):
        program = loader.load(spec, spec.specificationVersion, str(weights or os.devnull))
        function = program.functions["main"]
    outputs = {each.name: each.name for each in spec.description.output}
    for state in spec.description.state:
        translation.add_state(state.name, tuple(state.type.stateType.arrayType.shape))
    for op in function.operations:
        sources = [var.name for var in _flat(op.inputs.values())]
        results = [var.name for var in op.outputs]
        if op.op_type == "classify":
            labels = [np.asarray(getattr(x, "val", x)).item() for x in op.classes.val]
            translation.notes["class_labels"] = labels
            outputs.pop(results[0], None)
            outputs[results[1]] = op.probabilities.name
            continue
        translation.types |= {var.name: _whole_type(var) for var in op.outputs}
        build, codings = _builder(op, translation), partial(_codings, op, translation.values)
        shapes = {var.name: _shape(var) for var in op.outputs}
        fixed = {x: y for x, y in shapes.items() if all(isinstance(n, int | np.integer) for n in y)}
        name = str(op.name)  # an attribute, whose type the loader does not check
        translation.add(name, op.op_type, sources, results, build, codings, fixed.get)
    return outputs


def _check_sizes(spec: Any) -> None:
    """The loader computes constants, however large."""
    blocks = [
        x for each in spec.mlProgram.functions.values() for x in each.block_specializations.values()
    ]
    for result in (x for block in blocks for op in block.operations for x in op.outputs):
        shape = tuple(axis.constant.size for axis in result.type.tensorType.dimensions)
        check_size(shape, f"the tensor '{result.name}'")


def _shape(var: Any) -> Any:
    try:
        return var.shape
    except ValueError:  # a list or a state
        return [None]


def _flat(inputs: Any) -> list[Any]:
    return [var for each in inputs for var in (each if isinstance(each, list | tuple) else [each])]


def _codings(op: Any, values: dict[str, Any]) -> list[Coding]:
    def given(name: str) -> Any:
        return values[op.inputs[name].name] if name in op.inputs else 0

    match op.op_type:
        case "constexpr_affine_dequantize":
            return linear_codings(given("quantized_data"), given("scale"), given("zero_point"))
        case "constexpr_blockwise_shift_scale":
            return linear_codings(given("data"), given("scale"), given("offset"))
        case "constexpr_lut_to_dense":
            return palette_codings(given("lut"))
        case "constexpr_sparse_to_dense":
            return [Coding("sparse")]
    return []


def _builder(op: Any, translation: Translation) -> Any:
    if op.op_type.startswith("constexpr_"):
        return partial(_expanded, op, translation.values)
    if op.op_type == "const" or (op.outputs and all(x.val is not None for x in op.outputs)):
        return lambda: [np.asarray(var.val) for var in op.outputs]
    if op.op_type == "read_state":
        return lambda: translation.values[op.input.name]
    if op.op_type == "coreml_update_state":
        return partial(_update_state, op, translation)
    is_constant = not any(
        isinstance(translation.values.get(var.name), Node) for var in _flat(op.inputs.values())
    )
    table = ALL_OPERATIONS | CONSTANT_OPERATIONS if is_constant else ALL_OPERATIONS
    return partial(_translate, op, translation, table, is_constant) if op.op_type in table else None


def _update_state(op: Any, translation: Translation) -> Any:
    translation.update_state(op.state.name, translation.values[op.value.name])
    return translation.values[op.state.name]


def _expanded(op: Any, values: dict[str, Any]) -> Any:
    """coremltools has no value for an input that is compressed itself, so it is shown ours."""
    inputs = {name: SimpleNamespace(val=values[var.name]) for name, var in op.inputs.items()}
    fields = dict.fromkeys(op.input_spec.input_types) | inputs
    with blaming_input("coremltools cannot expand its compressed weights"):
        stand_in = SimpleNamespace(**fields, decompress=getattr(op, "decompress", None))
        return type(op).materialized_val_inference(stand_in)


def _translate(op: Any, translation: Translation, table: Any, is_constant: bool) -> Any:
    def value(var: Any) -> Any:
        return (
            list(map(value, var)) if isinstance(var, list | tuple) else translation.values[var.name]
        )

    kind, result_type = op.op_type, _whole_type(op.outputs[0])
    gives_integers = result_type is not None and result_type.kind != "b"
    if gives_integers and not is_constant:
        if kind in _ROUNDING:
            raise Unsupported("the engine cannot round to integers")
        if kind == "pow":
            check_integer_power(value(op.y))
    whole = {name: _whole_type(x) for name, x in op.inputs.items()}
    made = table[kind](Call({name: value(var) for name, var in op.inputs.items()}, whole))
    results = made if isinstance(made, list) else [made]
    for result, var in zip(results, op.outputs, strict=False):
        check_shape(as_node(result), _shape(var))
    if is_constant:  # arithmetic on shapes that were symbolic in the file, and are known only now
        values = [computed(as_node(x)) for x in results]
        return [np.round(x).astype(np.int64) if gives_integers else x for x in values]
    if kind == "quantize":
        return made
    operands = [(value(var), _whole_type(var)) for var in _flat(op.inputs.values())]
    pairs = zip(results, op.outputs, strict=False)
    return [translation.counted(x, _whole_type(var), operands) for x, var in pairs]


def _whole_type(var: Any) -> np.dtype | None:
    """Its type, if it holds integers or truth values."""
    from coremltools.converters.mil.mil import types

    if not hasattr(var, "sym_type") or types.is_list(var.sym_type):  # such as of labels
        return None
    if (kind := var.dtype) is types.bool:
        return np.dtype(bool)
    return np.dtype(types.nptype_from_builtin(kind)) if kind and types.is_int(kind) else None
