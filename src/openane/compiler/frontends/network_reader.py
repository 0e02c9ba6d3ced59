"""Reading a Core ML NeuralNetwork: its inputs' preprocessing, its layers and its outputs."""

import inspect
import math
from functools import partial
from typing import Any

import numpy as np

from openane.compiler.errors import expect
from openane.compiler.frontends.network_layers import LAYERS
from openane.compiler.frontends.network_recurrent import RECURRENT_LAYERS
from openane.compiler.frontends.network_weights import weight_codings
from openane.compiler.frontends.translation import Translation, check_shape
from openane.compiler.ir.graph import Node, name_layer
from openane.compiler.ir.operations import Shape
from openane.compiler.ops.arithmetic import affine
from openane.compiler.ops.shaping import as_node, reshape, with_rank
from openane.isa.errors import InputError

BGR = 30
_PLACES = {"argMax": 0, "argMin": 0, "topK": 1}
"""Layers that give indices, and from which output on. This format has no other integers."""
ALL_LAYERS = LAYERS | RECURRENT_LAYERS


def add_network(
    translation: Translation, spec: Any, network: Any, is_as_declared: bool
) -> dict[str, str]:
    """Returns the tensor of each output, by that one's name.

    The shapes that a model declares for its results hold if its inputs' are as declared.
    """
    values, description = translation.values, spec.description
    is_exact = bool(network.arrayInputShapeMapping)
    for feature in description.input:
        if values.get(feature.name) is None:
            continue
        x = as_node(values[feature.name])
        if feature.type.HasField("imageType"):
            x = _preprocessed(x, feature, network.preprocessing)
            x = x if is_exact and network.imageInputShapeMapping else with_rank(x, 5)
        elif not is_exact:  # the older layers see (sequence, batch, C, H, W); a vector is channels
            x = with_rank(x if x.ndim > 2 else reshape(x, (*x.shape, 1, 1)), 5)
        name_layer(x, feature.name)
        values[feature.name] = x

    for layer in network.layers:
        kind = layer.WhichOneof("layer") or "unknown"
        build = partial(_translate, layer, kind, translation, is_as_declared)
        codings = partial(weight_codings, layer, kind)
        known = build if kind in ALL_LAYERS else None
        translation.add(layer.name, kind, layer.input, layer.output, known, codings)

    outputs = {each.name: each.name for each in description.output}
    wanted = {each.name: tuple(each.type.multiArrayType.shape) for each in description.output}
    if spec.HasField("neuralNetworkClassifier") and network.layers:
        labels = getattr(network, network.WhichOneof("ClassLabels") or "stringClassLabels")
        translation.notes["class_labels"] = list(labels.vector)
        outputs.pop(description.predictedFeatureName, None)
        name = description.predictedProbabilitiesName or description.predictedFeatureName
        outputs[name] = network.labelProbabilityLayerName or "".join(network.layers[-1].output[:1])
        wanted[name] = (1, len(labels.vector))
    for name, tensor in outputs.items():
        if not isinstance(values.get(tensor), Node | np.ndarray):
            continue
        x, declared = as_node(values[tensor]), wanted.get(name, ())
        if is_as_declared and min(declared, default=0) > 0 and math.prod(declared) != x.size:
            raise InputError(
                f"output '{name}' has the shape {x.shape}, but the model declares {declared}"
            )
        values[tensor] = _shaped(x, declared, is_exact)
    return outputs


def _translate(layer: Any, kind: str, translation: Translation, is_as_declared: bool) -> Any:
    expect(all(layer.input), "an input has no name")
    sources = [as_node(translation.values[name]) for name in layer.input]
    try:
        inspect.signature(ALL_LAYERS[kind]).bind(layer, *sources)
    except TypeError:
        raise InputError(f"it cannot have {len(sources)} inputs") from None
    _check_enums(parameters := getattr(layer, kind))
    made = ALL_LAYERS[kind](parameters, *sources)
    results = made if isinstance(made, list) else [made]
    for result, tensor in zip(results, layer.outputTensor if is_as_declared else (), strict=False):
        if tensor.dimValue:
            check_shape(as_node(result), tensor.dimValue)
    if kind in _PLACES:
        translation.types |= dict.fromkeys(layer.output[_PLACES[kind] :], np.dtype(np.int32))
    return made


def _check_enums(message: Any) -> None:
    """protobuf checks each field's type, but lets an enumerated one have any number."""
    for field, value in message.ListFields():
        if field.enum_type:
            expect(value in field.enum_type.values_by_number, f"its {field.name} cannot be {value}")
        elif hasattr(value, "ListFields"):
            _check_enums(value)


def _preprocessed(x: Node, feature: Any, steps: Any) -> Node:
    for step in (each for each in steps if each.featureName in ("", feature.name)):
        if step.HasField("meanImage"):
            if len(mean := step.meanImage.meanImage) != x.size:
                raise InputError(f"the mean image does not fit input {feature.name!r}")
            return affine(x, 1, -np.reshape(mean, x.shape))
        scaler = step.scaler
        colours = [scaler.redBias, scaler.greenBias, scaler.blueBias]
        order = -1 if feature.type.imageType.colorSpace == BGR else 1
        biases = colours[::order] if x.shape[1] == 3 else [scaler.grayBias]
        return affine(x, scaler.channelScale or 1, np.reshape(biases, (-1, 1, 1)))
    return x


def _shaped(x: Node, declared: Shape, is_exact: bool) -> Node:
    fits = declared and math.prod(declared) == x.size and min(declared) > 0
    shape = x.shape
    while not is_exact and len(shape) > 3 and shape[0] == 1:
        shape = shape[1:]
    y = reshape(x, declared if fits else shape)
    name_layer(y, x.layer)
    return y
