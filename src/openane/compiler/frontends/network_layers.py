"""The layers of Core ML's NeuralNetwork format, in terms of the graph's builders.

Each takes the layer's parameters, then its inputs.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.network_weights import read_weights
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Pair
from openane.compiler.ops import (
    arithmetic,
    geometry,
    indexing,
    matrices,
    pooling,
    products,
    ranking,
    reductions,
    resampling,
    scattering,
    shaping,
    signals,
)
from openane.compiler.ops.arithmetic import affine
from openane.compiler.ops.shaping import check_lengths, check_rank, reshape, with_rank

Layer = Callable[..., Any]


def _name(p: Any, field: str) -> str:
    """The name of an enumerated field's value."""
    return str(
        p.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(p, field)].name
    )


def _on_planes(layer: Layer) -> Layer:
    """The older layers work on the last three axes, and take any others as a batch."""

    def translate(p: Any, x: Node) -> Node:
        y = layer(p, reshape(x, (-1, *with_rank(x, 3).shape[-3:])))
        return reshape(y, x.shape[:-3] + y.shape[1:])

    return translate


def _borders(amounts: Any) -> list[Pair]:
    return [(x.startEdgeSize, x.endEdgeSize) for x in amounts.borderAmounts] or [(0, 0)] * 2


def _pads(p: Any, x: Node, kernel: Any, strides: Any, dilations: Any) -> list[Pair]:
    if p.HasField("same"):
        lower = bool(p.same.asymmetryMode)
        return geometry.same_pads(x, kernel, strides, dilations, lower=lower)
    return _borders(p.valid.paddingAmounts)


def _convolution(p: Any, x: Node) -> Node:
    kernel, strides = list(p.kernelSize) or [3, 3], list(p.stride) or [1, 1]
    dilations, groups = list(p.dilationFactor) or [1, 1], p.nGroups or 1
    if p.isDeconvolution and not p.outputShape:
        dilations = [1, 1]  # so the format says; coremltools, which means them, gives a shape too
    bias = read_weights(p.bias, p.outputChannels) if p.hasBias else None
    options: dict[str, Any] = {"strides": strides, "dilations": dilations, "groups": groups}
    if not p.isDeconvolution:
        weights = read_weights(p.weights, p.outputChannels, p.kernelChannels, *kernel)
        return products.conv(
            x, weights, bias, pads=_pads(p, x, kernel, strides, dilations), **options
        )
    geometry.check_geometry(x, kernel, strides, _borders(p.valid.paddingAmounts), dilations)
    check_lengths(2, outputShape=p.outputShape or kernel)
    shape = p.kernelChannels, p.outputChannels // groups, *kernel
    sizes, crops = np.array(x.shape[2:]), np.array(_borders(p.valid.paddingAmounts))
    full = (sizes - 1) * strides + (np.array(kernel) - 1) * dilations + 1
    usual = sizes * strides if p.HasField("same") else full - crops.sum(axis=1)
    spare = full - (list(p.outputShape) or usual)
    before = np.maximum(spare + p.same.asymmetryMode, 0) // 2 if p.HasField("same") else crops[:, 0]
    trimmed = list(zip(before.tolist(), (spare - before).tolist(), strict=True))
    weights = read_weights(p.weights, *shape, channel_axis=1)
    return products.conv_transpose(x, weights, bias, crops=trimmed, **options)


def _pooling(p: Any, x: Node) -> Node:
    kernel, strides = list(p.kernelSize) or [3, 3], list(p.stride) or [1, 1]
    if p.globalPooling:
        kernel, strides, stated, pads = list(x.shape[2:]), [1, 1], [(0, 0)] * 2, [(0, 0)] * 2
    elif p.HasField("includeLastPixel"):
        stated = [(each, each) for each in p.includeLastPixel.paddingAmounts or [0, 0]]
        pads = geometry.core_ml_ceil_pads(x, kernel, strides, stated)
    else:
        stated = pads = _pads(p, x, kernel, strides, [1, 1])
    if (kind := _name(p, "type")) == "MAX":
        return pooling.max_pool(x, kernel, strides, pads)
    if kind != "AVERAGE":
        raise Unsupported(f"{kind} pooling is not supported")
    counted = None if p.avgPoolExcludePadding else stated
    return pooling.average_pool(x, kernel, strides, pads, counted)


def _inner_product(p: Any, x: Node) -> Node:
    weights = read_weights(p.weights, p.outputChannels, p.inputChannels)
    bias = read_weights(p.bias, p.outputChannels) if p.hasBias else None
    if x.ndim < 4:
        return products.mix(x, -1, weights, bias)
    y = products.mix(reshape(x, (-1, p.inputChannels)), -1, weights, bias)
    return reshape(y, (*x.shape[:-3], p.outputChannels, 1, 1))


def _batched_matmul(p: Any, a: Node, b: Node | None = None) -> Node:
    if b is None:
        outputs = p.weightMatrixSecondDimension
        weights = read_weights(p.weights, outputs, p.weightMatrixFirstDimension)
        return products.mix(a, -1, weights, read_weights(p.bias, outputs) if p.hasBias else None)
    a = matrices.swap_last(a) if p.transposeA else a
    return matrices.matmul(a, matrices.swap_last(b) if p.transposeB else b)


_ACTIVATIONS: dict[str, Layer] = {
    "linear": lambda p, x: affine(x, p.alpha, p.beta),
    "ReLU": lambda p, x: arithmetic.relu(x),
    "leakyReLU": lambda p, x: arithmetic.leaky_relu(x, p.alpha),
    "thresholdedReLU": lambda p, x: arithmetic.thresholded_relu(x, p.alpha, ">="),
    "PReLU": lambda p, x: arithmetic.leaky_relu(x, read_weights(p.alpha, -1, 1, 1)),
    "tanh": lambda p, x: arithmetic.tanh(x),
    "scaledTanh": lambda p, x: arithmetic.scaled_tanh(x, p.alpha, p.beta),
    "sigmoid": lambda p, x: arithmetic.sigmoid(x),
    "sigmoidHard": lambda p, x: arithmetic.hard_sigmoid(x, p.alpha, p.beta),
    "ELU": lambda p, x: arithmetic.elu(x, p.alpha),
    "softsign": lambda p, x: arithmetic.softsign(x),
    "softplus": lambda p, x: arithmetic.softplus(x),
}


def _activation(p: Any, x: Node) -> Any:
    if (kind := p.WhichOneof("NonlinearityType")) not in _ACTIVATIONS:
        raise Unsupported(f"the activation {kind} is not supported")
    return _ACTIVATIONS[kind](getattr(p, kind), x)


def _unary(p: Any, x: Node) -> Node:
    x, epsilon = affine(x, p.scale or 1, p.shift), p.epsilon or 1e-6
    functions: dict[str, Callable[[], Node]] = {
        "SQRT": lambda: arithmetic.sqrt(x),
        "RSQRT": lambda: arithmetic.rsqrt(affine(x, 1, epsilon)),
        "INVERSE": lambda: arithmetic.divide(1.0, affine(x, 1, epsilon)),
        "POWER": lambda: arithmetic.power(x, p.alpha),
        "EXP": lambda: arithmetic.exp(x),
        "LOG": lambda: arithmetic.log(affine(x, 1, p.epsilon)),
        "ABS": lambda: arithmetic.absolute(x),
        "THRESHOLD": lambda: arithmetic.maximum(x, p.alpha),
    }
    return functions[_name(p, "type")]()


def _batch_norm(p: Any, x: Node) -> Node:
    gamma, beta = read_weights(p.gamma, p.channels), read_weights(p.beta, p.channels)
    if not p.computeMeanVar:
        mean, variance = read_weights(p.mean, p.channels), read_weights(p.variance, p.channels)
        return arithmetic.batch_norm(x, gamma, beta, mean, variance, p.epsilon or 1e-5)
    axes = [2, 3] if p.instanceNormalization else [0, 2, 3]
    return arithmetic.per_channel(reductions.standardize(x, axes, p.epsilon or 1e-5), gamma, beta)


def _mean_variance_norm(p: Any, x: Node) -> Node:
    axes = [-3, -2, -1] if p.acrossChannels else [-2, -1]
    if p.normalizeVariance:
        return reductions.standardize(x, axes, p.epsilon or 1e-6)
    return arithmetic.subtract(x, reductions.mean(x, axes))


def _layer_norm(p: Any, x: Node) -> Node:
    shape = p.normalizedShape
    y = reductions.normalize(x, range(-len(shape), 0), p.eps)
    return affine(y, read_weights(p.gamma, *shape), read_weights(p.beta, *shape))


def _planar_constant(stored: Any, shape: Any) -> np.ndarray:
    return read_weights(stored, *shape, *[1] * (3 - len(shape)))


def _scale(p: Any, x: Node) -> Node:
    bias = _planar_constant(p.bias, p.shapeBias) if p.hasBias else 0
    return affine(x, _planar_constant(p.scale, p.shapeScale), bias)


def _padding(p: Any, x: Node) -> Node:
    modes = {"constant": "constant", "reflection": "reflect", "replication": "edge"}
    expect(p.WhichOneof("PaddingType"), "it has no type of padding")
    mode = modes[p.WhichOneof("PaddingType")]
    return shaping.pad(x, _borders(p.paddingAmounts), mode, p.constant.value)


def _constant_pad(p: Any, x: Node) -> Node:
    if p.padToGivenOutputSizeMode:
        raise Unsupported("padding to a given size is not supported")
    expect(len(p.padAmounts) % 2 == 0, "its padding needs two widths for each axis")
    widths = list(zip(p.padAmounts[::2], p.padAmounts[1::2], strict=True))
    return shaping.pad(x, widths, value=p.value)


def _crop(p: Any, x: Node, like: Node | None = None) -> Node:
    if like is None:
        return shaping.pad(x, [(-before, -after) for before, after in _borders(p.cropAmounts)])
    check_lengths(2, offset=p.offset)
    check_rank(like, 2)
    for axis, start in zip((-2, -1), p.offset, strict=True):
        x = shaping.cut(x, axis, start, start + like.shape[axis])
    return x


def _upsample(p: Any, x: Node) -> Node:
    factors = p.scalingFactor or p.fractionalScalingFactor or (1, 1)
    target = resampling.scaled_sizes(x, factors)
    if _name(p, "mode") == "NN":
        return resampling.upsample_nearest(x, target)
    mode = ("asymmetric", "align_corners", "half_pixel")[p.linearUpsampleMode]
    return resampling.resize_bilinear(x, target, mode)


def _resize_bilinear(p: Any, x: Node) -> Node:
    modes = "align_corners", "align_corners_or_centre", "asymmetric", "offset_corners"
    return resampling.resize_bilinear(x, list(p.targetSize) or [1, 1], modes[p.mode.samplingMethod])


def _reorganize(p: Any, x: Node) -> Node:
    if (mode := _name(p, "mode")) == "SPACE_TO_DEPTH":
        return shaping.space_to_depth(x, p.blockSize, channel_first=False)
    return shaping.depth_to_space(x, (p.blockSize,) * 2, channel_first=mode == "PIXEL_SHUFFLE")


def _flatten(p: Any, x: Node) -> Node:
    return reshape(shaping.move_axis(x, 1, 3) if p.mode else x, (x.shape[0], -1, 1, 1))


def _reshape(p: Any, x: Node) -> Node:
    """Of (sequence, batch, C, H, W), each item of the batch is reshaped on its own."""
    expect(len(p.targetShape) in (3, 4), "its targetShape must be for 3 or 4 axes")
    check_rank(x, 0, 5)
    items = shaping.move_axis(with_rank(x, 5), 1, 0)
    steps, c, h, w = [items.shape[1], *p.targetShape][-4:]
    if p.mode:
        y = reshape(shaping.move_axis(items, 2, 4), (items.shape[0], steps, h, w, c))
        y = shaping.move_axis(y, 4, 2)
    else:
        y = reshape(items, (items.shape[0], steps, c, h, w))
    y = shaping.move_axis(y, 0, 1)
    return reshape(y, y.shape[-max(x.ndim, 3) :]) if steps == 1 else y


def _permute(p: Any, x: Node) -> Node:
    """The order is that of sequence, C, H and W. The batch stays the second of five axes."""
    order = list(p.axis) or [0, 1, 2, 3]
    expect(sorted(order) == [0, 1, 2, 3], f"{order} is not an order of four axes")
    check_rank(x, 4, 5)
    if x.ndim == 4:
        return shaping.transpose(x, order)
    first, *others = ((0, 2, 3, 4)[axis] for axis in order)
    return shaping.transpose(x, [first, 1, *others])


def _concat(p: Any, *parts: Node) -> Node:
    if p.sequenceConcat:
        raise Unsupported("sequences are not supported")
    return shaping.concat(parts, -3)


def _reduce(p: Any, x: Node) -> Node:
    axes, mode = ["CHW".index(axis) - 3 for axis in _name(p, "axis")], _name(p, "mode").lower()
    if mode == "logsum":
        return reductions.reduce("sum", arithmetic.log(affine(x, 1, p.epsilon or 1e-6)), axes)
    return reductions.named_reduction(mode.replace("avg", "mean"), x, axes, True)


def _reduce_axes(name: str, p: Any, x: Node) -> Node:
    y = reductions.named_reduction(name, x, None if p.reduceAll else p.axes, p.keepDims)
    return with_rank(y, 1)


def _slice_static(p: Any, x: Node) -> Node:
    for name in ("beginMasks", "endMasks", "beginIds", "endIds", "strides"):
        check_lengths(x.ndim, **{name: getattr(p, name)[: x.ndim]})
    dropped = np.flatnonzero(p.squeezeMasks).tolist()
    for axis in range(x.ndim):
        start = None if p.beginMasks[axis] else p.beginIds[axis]
        stop = None if p.endMasks[axis] else p.endIds[axis]
        if axis in dropped:  # an index, whatever the end and the stride
            x = shaping.cut(x, axis, start, (start or 0) + 1 or None)
        else:
            x = shaping.cut(x, axis, start, stop, p.strides[axis])
    return shaping.squeeze(x, dropped)


def _split(x: Node, axis: int, count: int, sizes: Any = ()) -> list[Node]:
    return shaping.split(x, axis, list(sizes) or shaping.equal_parts(x, axis, count))


def _gelu(p: Any, x: Node) -> Node:
    if (mode := _name(p, "mode")) == "SIGMOID_APPROXIMATION":
        return arithmetic.silu(x, 1.702)
    return arithmetic.gelu(x, approximate=mode != "EXACT")


def _embedded(p: Any, ids: Node, rows: int, size: int) -> Node:
    table = read_weights(p.weights, size, rows).T + (read_weights(p.bias, size) if p.hasBias else 0)
    return indexing.gather(shaping.as_node(table), 0, ids)


def _embedding(p: Any, x: Node) -> Node:
    ids = shaping.squeeze(x, [-3, -2, -1])
    return shaping.unsqueeze(_embedded(p, ids, p.inputDim, p.outputChannels), [-2, -1])


def _arg_extreme(kind: Any, p: Any, x: Node) -> Node:
    return with_rank(ranking.arg_extreme(kind, x, p.axis, not p.removeDim), 1)


def _scatter_mode(p: Any) -> str:
    return _name(p, "mode").removeprefix("SCATTER_").lower()


def _alpha(p: Any) -> float:
    expect(hasattr(p, "alpha"), "it needs more than one input")
    return float(p.alpha)


def _rank_preserving_reshape(p: Any, x: Node) -> Node:
    check_lengths(x.ndim, targetShape=p.targetShape)
    return reshape(x, [new or old for new, old in zip(p.targetShape, x.shape, strict=True)])


def _combining(function: Callable[[Any, Any], Node]) -> Layer:
    """With one input, the older layers take their `alpha` as the other."""
    return lambda p, x, *others: reduce(function, others or [_alpha(p)], x)


LAYERS: dict[str, Layer] = {
    **{f"reduce{name}": partial(_reduce_axes, name.lower()) for name in reductions.NAMES},
    "activation": _activation,
    "add": _combining(arithmetic.add),
    "addBroadcastable": _combining(arithmetic.add),
    "argMax": partial(_arg_extreme, "maximum"),
    "argMin": partial(_arg_extreme, "minimum"),
    "average": lambda p, x, *xs: affine(reduce(arithmetic.add, xs, x), 1 / (1 + len(xs))),
    "batchedMatmul": _batched_matmul,
    "batchnorm": _on_planes(_batch_norm),
    "bias": lambda p, x: affine(x, 1, _planar_constant(p.bias, p.shape)),
    "ceil": lambda p, x: arithmetic.rounded_by("ceil", x),
    "clampedReLU": lambda p, x: arithmetic.minimum(arithmetic.leaky_relu(x, p.alpha), p.beta),
    "clip": lambda p, x: arithmetic.clip(x, p.minVal, p.maxVal),
    "concat": _concat,
    "concatND": lambda p, *xs: (shaping.interleave if p.interleave else shaping.concat)(xs, p.axis),
    "constantPad": _constant_pad,
    "convolution": _on_planes(_convolution),
    "copy": lambda p, x: x,
    "cos": lambda p, x: arithmetic.cosine(x),
    "crop": _crop,
    "cumSum": lambda p, x: signals.running_sum(
        x, p.axis, exclusive=p.excludeFinalSum, reverse=p.reverse
    ),
    "divideBroadcastable": _combining(arithmetic.divide),
    "embedding": _embedding,
    "embeddingND": lambda p, x: _embedded(
        p, shaping.squeeze(x, [-1]), p.vocabSize, p.embeddingSize
    ),
    "erf": lambda p, x: arithmetic.erf(x),
    "expandDims": lambda p, x: shaping.unsqueeze(x, p.axes),
    "flatten": _on_planes(_flatten),
    "flattenTo2D": lambda p, x: shaping.flatten(x, p.axis),
    "floor": lambda p, x: arithmetic.rounded_by("floor", x),
    "floorDivBroadcastable": _combining(arithmetic.div_mod),
    "gather": lambda p, x, at: indexing.gather(x, p.axis, at),
    "gatherAlongAxis": lambda p, x, at: indexing.gather_elements(x, p.axis, at),
    "gatherND": lambda p, x, at: indexing.gather_nd(x, at),
    "gelu": _gelu,
    "innerProduct": _inner_product,
    "l2normalize": lambda p, x: reductions.l2_normalize(x, [-3, -2, -1], p.epsilon or 1e-6),
    "layerNormalization": _layer_norm,
    "loadConstant": lambda p: read_weights(p.data, 1, 1, *p.shape),
    "loadConstantND": lambda p: read_weights(p.data, *p.shape),
    "lrn": _on_planes(
        lambda p, x: pooling.local_response_norm(x, p.localSize, p.alpha, p.beta, p.k or 1)
    ),
    "max": _combining(arithmetic.maximum),
    "maxBroadcastable": _combining(arithmetic.maximum),
    "min": _combining(arithmetic.minimum),
    "minBroadcastable": _combining(arithmetic.minimum),
    "modBroadcastable": _combining(partial(arithmetic.div_mod, is_remainder=True)),
    "multiply": _combining(arithmetic.multiply),
    "multiplyBroadcastable": _combining(arithmetic.multiply),
    "mvn": _mean_variance_norm,
    "padding": _padding,
    "permute": _permute,
    "pooling": _on_planes(_pooling),
    "powBroadcastable": _combining(arithmetic.power),
    "rankPreservingReshape": _rank_preserving_reshape,
    "reduce": _reduce,
    "reorganizeData": _on_planes(_reorganize),
    "reshape": _reshape,
    "reshapeStatic": lambda p, x: reshape(x, p.targetShape),
    "resizeBilinear": _resize_bilinear,
    "round": lambda p, x: arithmetic.rounded_by("nearest", x),
    "scale": _scale,
    "scatterND": lambda p, x, at, new: scattering.scatter_nd(x, at, new, _scatter_mode(p)),
    "sin": lambda p, x: arithmetic.sine(x),
    "slice": lambda p, x: shaping.cut(x, p.axis - 3, p.startIndex, p.endIndex, p.stride or 1),
    "sliceStatic": _slice_static,
    "softmax": lambda p, x: reductions.softmax(x, [-3]),
    "softmaxND": lambda p, x: reductions.softmax(x, [p.axis]),
    "split": lambda p, x: _split(x, -3, p.nOutputs),
    "splitND": lambda p, x: _split(x, p.axis, p.numSplits, p.splitSizes),
    "squeeze": lambda p, x: shaping.squeeze(x, None if p.squeezeAll else p.axes),
    "stack": lambda p, *xs: shaping.stack(xs, p.axis),
    "subtractBroadcastable": _combining(arithmetic.subtract),
    "tanh": lambda p, x: arithmetic.tanh(x),
    "tile": lambda p, x: shaping.tile(x, [1] * (x.ndim - len(p.reps)) + list(p.reps)),
    "topK": lambda p, x: ranking.top_k(x, p.K, p.axis, largest=not p.useBottomK),
    "transpose": lambda p, x: shaping.transpose(x, p.axes),
    "unary": _unary,
    "upsample": _upsample,
}
