"""Reading an ONNX file: its inputs, its types and branches, and how each node is translated."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.input_shapes import Declared, InputSizes
from openane.compiler.frontends.onnx_call import Call
from openane.compiler.frontends.onnx_constants import array_of, fold
from openane.compiler.frontends.onnx_dependencies import needed_nodes, reads_of, switches
from openane.compiler.frontends.onnx_dynamic import with_float_products
from openane.compiler.frontends.onnx_files import load_onnx
from openane.compiler.frontends.onnx_operations import OPERATIONS
from openane.compiler.frontends.onnx_quantized import (
    QUANTIZED_OPERATIONS,
    REFUSED_SCHEMES,
    weight_codings,
)
from openane.compiler.frontends.onnx_sequences import SEQUENCE_OPERATIONS, Tensors
from openane.compiler.frontends.onnx_signatures import check_node
from openane.compiler.frontends.sources import Source
from openane.compiler.frontends.translation import Translation
from openane.compiler.ir.evaluate import computed
from openane.compiler.ir.graph import Model, Node
from openane.compiler.ir.operations import Shape
from openane.compiler.limits import MAX_ELEMENTS
from openane.compiler.ops.arithmetic import where
from openane.compiler.ops.shaping import as_node, reshape, scalar
from openane.formats.labels import labels_in
from openane.isa.errors import InputError

_NOT_NUMBERS = (TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.COMPLEX128)
_TYPES = set(TensorProto.DataType.values())
ALL_OPERATIONS = OPERATIONS | QUANTIZED_OPERATIONS
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_LABEL_KEYS = ("labels", "names", "classes", "class_labels", "id2label")
_BRANCHES = ("then_branch", "else_branch")
_LAYERS = ("Softmax", "Normalization", "LRN", "Pool", "Resize", "Upsample")
"""Endings of the kinds for which the reference code ignores the operator set, or errs."""


def read_onnx(path: Source, sizes: InputSizes) -> Model:
    return translate_onnx(load_onnx(path), sizes)


def translate_onnx(model: onnx.ModelProto, sizes: InputSizes) -> Model:
    graph = model.graph
    stored = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in stored]
    shapes = sizes.resolve({_text(each.name): _declared(each) for each in inputs})
    translation = Translation(shapes, sizes)
    for each in inputs:
        translation.declare(each.name, _whole_type(each.type.tensor_type.elem_type))
    for names in switches(graph, {each.name: {each.name} for each in inputs}):
        _fix_by_samples(translation, names, sizes)
    outputs = [_text(each.name) for each in graph.output]
    wanted = [*sizes.part.inputs, *(sizes.part.outputs or outputs)]
    tensors = {*shapes, *stored, *(x for node in graph.node for x in node.output)}
    if not tensors.issuperset(wanted):  # read it all, so that the error can suggest a name
        wanted += outputs
    _Reader(model, shapes, translation).add_graph(graph, wanted)
    texts = (str(x.value) for x in model.metadata_props if str(x.key).lower() in _LABEL_KEYS)
    if labels := max(map(labels_in, texts), key=len, default=[]):
        translation.notes["class_labels"] = labels
    read = translation.model({name: name for name in outputs})
    return replace(read, pictures=translation.inputs_of_pixels())


def _fix_by_samples(translation: Translation, names: set[str], sizes: InputSizes) -> None:
    """The inputs that decide an `If` become constants, if each is one number in all samples."""
    given = {name: sizes.only_value(name) for name in names - translation.fixed.keys()}
    are_single = (getattr(translation.values[name], "size", 0) == 1 for name in given)
    if None not in given.values() and all(are_single):
        for name, value in given.items():
            translation.fix(name, value or 0.0)


def _text(name: str | bytes) -> str:
    """protobuf hands back a string that is not UTF-8 as bytes."""
    if isinstance(name, bytes) or not name:
        raise InputError("it is damaged: an input or output has no readable name")
    return name


def _declared(value: onnx.ValueInfoProto) -> Declared:
    tensor = value.type.tensor_type
    if not value.type.HasField("tensor_type") or tensor.elem_type in _NOT_NUMBERS:
        raise InputError(f"input {value.name!r} is not a tensor of real numbers")
    if not tensor.HasField("shape"):
        return None
    return [x.dim_value if x.dim_value > 0 else x.dim_param or None for x in tensor.shape.dim]


def _whole_type(element_type: int) -> np.dtype | None:
    name = TensorProto.DataType.Name(element_type) if element_type in _TYPES else ""
    if "INT" not in name and name != "BOOL":
        return None
    kind = np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    return kind if kind.kind in "biu" else np.dtype(np.int8)  # of fewer bits


def _result_type(kind: str, call: Call) -> np.dtype | None:
    """As `_whole_type`, for a node's results."""
    if kind == "Cast":
        return _whole_type(call.attributes["to"])
    if kind.startswith(("Equal", "Greater", "Less", "IsNaN", "IsInf")):
        return np.dtype(bool)
    if kind.startswith("Arg") or kind in ("Shape", "Size", "SequenceLength"):
        return np.dtype(np.int64)
    if (
        kind == "DequantizeLinear"
        or "Dynamic" in kind
        or (kind == "com.microsoft.QGemm" and call[8] is None)
    ):
        return None
    if kind == "QuantizeLinear" and call[2] is None:
        return _whole_type(call.get("output_dtype") or TensorProto.UINT8)
    if kind in QUANTIZED_OPERATIONS:  # that of the result's zero point
        return call.whole[{"QLinearConv": 7, "com.microsoft.QLinearConcat": 1}.get(kind, -1)]
    like = {"Where": -1, "CastLike": -1, "OneHot": -1, "SequenceInsert": 1}.get(kind, 0)
    return call.whole[like] if call.whole else None


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto | onnx.SparseTensorProto):
        return array_of(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _why_not(kind: str) -> str | None:
    if kind.startswith(_RANDOM):
        return "the engine has no random numbers; make them an input of the model"
    if kind in ("NonZero", "NonMaxSuppression", "Unique", "Compress"):
        return "its result's shape depends on the data"
    if kind in ("Loop", "Scan"):
        return "loops are not supported; export one step, and keep its state on the device"
    return REFUSED_SCHEMES.get(kind)


class _Reader:
    def __init__(
        self, model: onnx.ModelProto, shapes: Mapping[str, object], translation: Translation
    ) -> None:
        self.model, self.translation, self.whole = model, translation, translation.types
        self.shapes = {name: x for name, x in shapes.items() if isinstance(x, tuple)}
        self.opsets = {_domain(each.domain): each.version for each in model.opset_import}
        self.opset = self.opsets.get("", 1)

    def add_graph(self, graph: onnx.GraphProto, outputs: Iterable[str]) -> None:
        values = self.translation.values
        nodes, used = needed_nodes(with_float_products(graph.node), outputs)
        values |= {each.name: array_of(each) for each in graph.initializer if each.name in used}
        values |= {each.values.name: array_of(each) for each in graph.sparse_initializer}
        for node in nodes:
            results = [name if name in used else "" for name in node.output]
            name = str(node.name or next(filter(None, results)))
            kind = ".".join(str(part) for part in (_domain(node.domain), node.op_type) if part)
            build = self._builder(node, kind) or _why_not(kind)
            codings = partial(weight_codings, kind, [values.get(each) for each in node.input])
            sources = [*node.input, *sorted(reads_of(node).difference(node.input) & values.keys())]
            self.translation.add(name, kind, sources, results, build, codings, self._inferred_shape)

    def _inferred_shape(self, name: str) -> Shape | None:
        """Unlike `_inferred.get`, it infers nothing until it is called."""
        return self._inferred.get(name)

    def _builder(self, node: onnx.NodeProto, kind: str) -> Any:
        sources = [self.translation.values.get(name) for name in node.input if name]
        is_standard = kind == node.op_type and onnx.defs.has(kind) and not kind.startswith(_RANDOM)
        if kind == "If":
            return partial(self._branch, node)
        is_constant = not any(x is None or isinstance(x, Node | Tensors) for x in sources)
        if is_standard and is_constant and kind not in ("Constant", *SEQUENCE_OPERATIONS):
            return partial(self._constant, node, kind)
        return partial(self._translate, node, kind) if kind in ALL_OPERATIONS else None

    def _translate(self, node: onnx.NodeProto, kind: str) -> Any:
        sources = [self.translation.values[name] if name else None for name in node.input]
        self._check(node, kind, sources)
        attributes = {each.name: _attribute(each) for each in node.attribute}
        whole = [self._whole_type(name) for name in node.input]
        call = Call(sources, whole, attributes, self.opset, len(node.output))
        result, result_type = ALL_OPERATIONS[kind](call), _result_type(kind, call)
        self.whole |= dict.fromkeys(node.output, result_type)
        if kind in QUANTIZED_OPERATIONS:
            return result
        operands = list(zip(sources, whole, strict=True))
        if kind == "TopK":
            self.whole |= dict.fromkeys(node.output[1:], places := np.dtype(np.int64))
            pairs = zip(result, (result_type, places), strict=True)
            return [self.translation.counted(*each, operands) for each in pairs]
        return self.translation.counted(result, result_type, operands)

    def _check(self, node: onnx.NodeProto, kind: str, sources: Sequence[object]) -> None:
        check_node(node, kind, self.opsets.get(_domain(node.domain), 1), sources)

    def _whole_type(self, name: str) -> np.dtype | None:
        if not isinstance(value := self.translation.values.get(name), np.ndarray):
            return self.whole.get(name)
        return value.dtype if value.dtype.kind in "biu" else None

    def _constant(self, node: onnx.NodeProto, kind: str) -> Any:
        """Compute a node whose inputs are all constant."""
        first = self.translation.values[node.input[0]] if any(node.input[:1]) else None
        is_float = isinstance(first, np.ndarray) and first.dtype.kind == "f"
        has_old_rules = self.opset < 7 and any(x.name == "broadcast" for x in node.attribute)
        if is_float and kind in OPERATIONS and (kind.endswith(_LAYERS) or has_old_rules):
            with suppress(Unsupported):
                made = self._translate(node, kind)
                results = [
                    computed(as_node(x)) for x in (made if isinstance(made, list) else [made])
                ]
                if not any(node.output[len(results) :]):
                    return [each.astype(np.asarray(first).dtype) for each in results]
        if kind == "Hardmax" and self.opset < 13:
            raise Unsupported("before operator set 13, it is not supported")
        feeds = {name: self.translation.values[name] for name in node.input if name}
        return fold(node, feeds, self.opsets)

    def _branch(self, node: onnx.NodeProto) -> list[Any]:
        sources = [self.translation.values.get(name) for name in node.input]
        self._check(node, "If", sources)
        branches = {each.name: each.g for each in node.attribute}
        if not isinstance(condition := sources[0], Node):
            taken = scalar(np.asarray(condition), "the condition")
            return self._results(node, branches["then_branch" if taken else "else_branch"])
        pairs = list(zip(*(self._results(node, branches[x]) for x in _BRANCHES), strict=False))
        if any(x is None for pair in pairs for x in pair):
            return [None] * len(pairs)
        if any(isinstance(a, Tensors) or getattr(b, "shape", None) != a.shape for a, b in pairs):
            raise Unsupported("its branches differ in shape; give its input a value with --fix")
        return [
            self.translation.counted(where(reshape(condition, ()), a, b), self.whole.get(name), [])
            for (a, b), name in zip(pairs, node.output, strict=False)
        ]

    def _results(self, node: onnx.NodeProto, branch: onnx.GraphProto) -> list[Any]:
        self.add_graph(branch, outputs := [each.name for each in branch.output])
        for name, result in zip(outputs, node.output, strict=False):
            self.whole[result] = self._whole_type(name)
        for name in outputs:
            expect(name in self.translation.values, f"nothing in its branch produces {name!r}")
        return [self.translation.values[name] for name in outputs]

    @cached_property
    def _inferred(self) -> dict[str, Shape]:
        """ONNX's own idea of the shapes, which is needed only to go on past a refused node."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for value in model.graph.input:
            axes = value.type.tensor_type.shape.dim
            for axis, size in zip(axes, self.shapes.get(value.name, ()), strict=False):
                axis.dim_value = size
        try:
            graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        except Exception:  # the model is being refused already, and may be damaged in any way
            return {}
        types = {each.name: each.type.tensor_type for each in graph.value_info}
        shapes = {
            name: tuple(axis.dim_value for axis in kind.shape.dim)
            for name, kind in types.items()
            if kind.HasField("shape")
        }
        return {name: x for name, x in shapes.items() if 0 < math.prod(x) <= MAX_ELEMENTS}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name
