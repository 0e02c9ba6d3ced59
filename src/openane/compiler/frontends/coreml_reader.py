"""Opening a Core ML file or package, and what its description says about inputs and outputs."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from openane.compiler.errors import expect
from openane.compiler.frontends.input_shapes import Declared, InputSizes
from openane.compiler.frontends.mil_reader import add_program
from openane.compiler.frontends.network_reader import BGR, add_network
from openane.compiler.frontends.sources import Source, is_path, stays_inside
from openane.compiler.frontends.translation import MAX_MODEL_BYTES, Translation
from openane.compiler.ir.graph import Model
from openane.compiler.ir.operations import Shape
from openane.formats.hub import local_path
from openane.isa.errors import InputError
from openane.isa.files import read_file

_GREY_SPACES = (10, 40)
_WHOLE_TYPES: dict[int, np.dtype] = {0x20020: np.dtype(np.int32), 0x20008: np.dtype(np.int8)}


def read_coreml(path: Source, sizes: InputSizes) -> Model:
    with _quiet():
        spec, weights = _opened(path) if is_path(path) else _in_memory(path)
        stages = list(_stages(spec))
        if not spec.description.output:
            raise InputError("it has no outputs of its own, or several functions")
        inputs = {each.name: _input(each) for each in spec.description.input}
        shapes = sizes.resolve(
            {name: axes for name, (axes, _) in inputs.items()},
            {name: default for name, (_, default) in inputs.items() if default and all(default)},
        )
        translation = Translation(shapes, sizes)
        for each in spec.description.input:
            translation.declare(each.name, _WHOLE_TYPES.get(each.type.multiArrayType.dataType))
        translation.notes["optional"] = [
            x.name for x in spec.description.input if x.type.isOptional
        ]
        is_as_declared = all(shapes[name] == default for name, (_, default) in inputs.items())
        made = _add_stages(translation, stages, weights, is_as_declared)
        wanted = [each.name for each in spec.description.output]
        if "class_labels" in translation.notes:  # the label itself is text, and is left out
            wanted = [name for name in wanted if name in made]
        model = translation.model({name: made.get(name, name) for name in wanted})
    images = {
        x.name: x.type.imageType for x in spec.description.input if x.type.HasField("imageType")
    }
    pictures = {name: "BGR" if x.colorSpace == BGR else "RGB" for name, x in images.items()}
    return replace(model, pictures=pictures)


def _opened(source: Source) -> tuple[Any, Path | None]:
    """The specification, and the folder of its weights."""
    from coremltools.proto.Model_pb2 import Model as Specification
    from google.protobuf.message import DecodeError

    path = local_path(source)
    file = _root_model(path) if path.is_dir() else path
    contents = read_file(file, limit=MAX_MODEL_BYTES)
    try:
        return Specification.FromString(contents), file.parent / "weights"
    except (DecodeError, ValueError):
        raise InputError("it is damaged, or is not a Core ML model") from None


def _in_memory(model: Any) -> tuple[Any, Path | None]:
    if not hasattr(model, "get_spec"):
        return model, None
    return model.get_spec(), Path(model.weights_dir) if model.weights_dir else None


def _stages(spec: Any) -> Iterator[Any]:
    """The model itself, or the networks of a pipeline in their order."""
    if not (kind := spec.WhichOneof("Type")):
        raise InputError("it is damaged or empty: it holds no network")
    if kind.startswith("pipeline"):
        pipeline = getattr(spec, kind)
        for each in getattr(pipeline, "pipeline", pipeline).models:
            yield from _stages(each)
    elif kind == "mlProgram" or kind.startswith("neuralNetwork"):
        yield spec
    else:
        raise InputError(
            f"it holds a Core ML {kind}; only networks, ML Programs and pipelines of those compile"
        )


def _add_stages(
    translation: Translation, stages: list[Any], weights: Path | None, is_as_declared: bool
) -> dict[str, str]:
    """Returns the tensor of each output, by name. Only those pass from a stage to the next."""
    values, made = translation.values, dict[str, str]()
    features = dict(values)
    for stage in stages:
        values |= features
        if (kind := stage.WhichOneof("Type")) == "mlProgram":
            outputs = add_program(translation, stage, weights)
        else:
            outputs = add_network(translation, stage, getattr(stage, kind), is_as_declared)
        features |= {name: values[tensor] for name, tensor in outputs.items() if tensor in values}
        made |= outputs
    values |= {made[name]: value for name, value in features.items() if name in made}
    return made


@contextmanager
def _quiet() -> Iterator[None]:
    """coremltools warns of every macOS library that it misses, and reading needs none of them."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _root_model(package: Path) -> Path:
    try:
        manifest = json.loads(read_file(package / "Manifest.json", limit=1 << 20))
        entry = manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"]
        file = package / "Data" / entry
    except (LookupError, RecursionError, TypeError, ValueError):
        raise InputError("its Manifest.json is damaged") from None
    if not stays_inside(entry):
        raise InputError("its Manifest.json names a file outside the package")
    return Path(file)


def _input(feature: Any) -> tuple[Declared, Shape]:
    """An input's axes, and its default shape. An image is (1, colours, height, width)."""
    match feature.type.WhichOneof("Type"):
        case "multiArrayType":
            array = feature.type.multiArrayType
            default, is_flexible = tuple(array.shape), array.WhichOneof("ShapeFlexibility")
            expect(min(default, default=0) >= 0, f"input {feature.name!r} has the shape {default}")
            if not default:
                return None, default
            return [None] * len(default) if is_flexible or not all(default) else default, default
        case "imageType":
            image = feature.type.imageType
            colours = 1 if image.colorSpace in _GREY_SPACES else 3
            default = (1, colours, image.height, image.width)
            expect(min(default) >= 0, f"input {feature.name!r} has the shape {default}")
            is_flexible = image.WhichOneof("SizeFlexibility") or not all(default)
            return (1, colours, None, None) if is_flexible else default, default
    raise InputError(f"input {feature.name!r} is neither an array nor an image")
