"""An ONNX model from its file or from memory, with the weights that it keeps in other files."""

from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from openane.compiler.errors import expect
from openane.compiler.frontends.sources import Source, is_path, stays_inside
from openane.compiler.frontends.translation import MAX_MODEL_BYTES
from openane.formats.hub import is_remote, local_path
from openane.isa.errors import InputError
from openane.isa.files import read_file, refuse_lfs_pointer


def parse_onnx(source: Source) -> onnx.ModelProto:
    """A copy of our own, without its external weights."""
    if isinstance(source, onnx.ModelProto):
        (model := onnx.ModelProto()).CopyFrom(source)
    else:
        contents = (
            read_file(local_path(source), limit=MAX_MODEL_BYTES) if is_path(source) else source
        )
        try:
            model = onnx.load_model_from_string(contents)
        except (DecodeError, ValueError):
            raise InputError("it is damaged, or is not an ONNX model") from None
    if not model.opset_import or not model.graph.output:
        raise InputError("it is damaged or empty: it has no operator set or no outputs")
    return model


def load_onnx(source: Source) -> onnx.ModelProto:
    """The model with its external weights loaded and its own functions inlined."""
    model = parse_onnx(source)
    names = weight_files(model)
    if names and not is_path(source):
        raise InputError(f"its weights are still in {names[0]}; load them, or give its path")
    for name in (each for each in names if stays_inside(each)):  # the others are refused below
        beside = Path(source).parent / name
        refuse_lfs_pointer(local_path(beside) if is_remote(source) else beside)
    try:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        if names:
            _load_weights(model, local_path(source).parent)
    except (OSError, RuntimeError, TypeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(f"its functions or external weights cannot be loaded: {error}") from None
    return model


def weight_files(model: onnx.ModelProto) -> list[str]:
    """By their names in the model's folder."""
    tensors = (tensor for part in (model.graph, *model.functions) for tensor in _tensors(part))
    external = (x for x in tensors if x.data_location == onnx.TensorProto.EXTERNAL)
    names = (x.value for tensor in external for x in tensor.external_data if x.key == "location")
    return [name for name in dict.fromkeys(map(str, names)) if "\0" not in name]


def _load_weights(model: onnx.ModelProto, folder: Path) -> None:
    """Unlike the onnx package, this follows links, of which a cache of models is made."""
    for tensor in _tensors(model.graph):
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        entries = {each.key: each.value for each in tensor.external_data}
        name = str(entries.get("location", ""))
        is_inside = name and stays_inside(name)
        expect(is_inside, f"its external weights must be in its own folder, unlike '{name}'")
        expect((path := folder / name).is_file(), f"its external weights '{name}' are missing")
        size, start = path.stat().st_size, int(entries.get("offset", 0))
        length = int(entries.get("length", size - start))
        expect(0 <= start <= start + length <= size, f"its external weights '{name}' are cut short")
        with path.open("rb") as file:
            file.seek(start)
            tensor.raw_data = file.read(length)
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def _tensors(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.TensorProto]:
    yield from getattr(graph, "initializer", ())
    for attribute in (each for node in graph.node for each in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for inner in (attribute.g, *attribute.graphs):
            yield from _tensors(inner)
