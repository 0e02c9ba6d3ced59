"""Core ML layers, each beside the ONNX nodes that mean the same."""

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb

SHAPE = (1, 4, 6, 6)
RNG = np.random.default_rng(0)
KERNEL, MATRIX, FOUR, SIX = (
    RNG.standard_normal(shape).astype("f4") / 2 for shape in ((4, 2, 3, 3), (5, 6), 4, 6)
)
POOL = {"kernel_sizes": [3, 3], "strides": [2, 2]}
ONNX_POOL = {"kernel_shape": [3, 3], "strides": [2, 2]}
PADS = {"pad_type": "custom", "pad": [1, 0, 2, 1]}
ONNX_PADS = {"pads": [1, 2, 0, 1]}


def plain(name, kind, *constants, attributes=None, **inputs):
    """One MIL operation and the one ONNX node that means the same."""
    return (
        lambda x: getattr(mb, name)(x=x, **inputs),
        lambda net, x: getattr(net, kind)(x, *constants, **attributes or {}),
    )


def resized(mode, coordinates, size):
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    return lambda net, x: net.Resize(x, "", "", [1, 4, *size], nearest_mode="floor", **attributes)


def positive(name, kind):
    return (
        lambda x: getattr(mb, name)(x=mb.add(x=mb.abs(x=x), y=0.5)),
        lambda net, x: getattr(net, kind)(net.Add(net.Abs(x), 0.5)),
    )


def with_relu(name, kind):
    return (
        lambda x: getattr(mb, name)(x=x, y=mb.add(x=mb.relu(x=mb.mul(x=x, y=-2.0)), y=1.0)),
        lambda net, x: getattr(net, kind)(x, net.Add(net.Relu(net.Mul(x, -2.0)), 1.0)),
    )


CASES = {
    "conv": plain(
        "conv",
        "Conv",
        KERNEL,
        FOUR,
        weight=KERNEL,
        bias=FOUR,
        groups=2,
        dilations=[1, 2],
        **PADS,
        attributes={"group": 2, "dilations": [1, 2], **ONNX_PADS},
    ),
    "conv same": plain(
        "conv",
        "Conv",
        KERNEL,
        weight=KERNEL,
        groups=2,
        strides=[2, 2],
        pad_type="same",
        attributes={"group": 2, "strides": [2, 2], "auto_pad": "SAME_UPPER"},
    ),
    "deconv": plain(
        "conv_transpose",
        "ConvTranspose",
        KERNEL,
        weight=KERNEL,
        strides=[2, 3],
        **PADS,
        attributes={"strides": [2, 3], **ONNX_PADS},
    ),
    "deconv same": plain(
        "conv_transpose",
        "ConvTranspose",
        KERNEL,
        FOUR,
        weight=KERNEL,
        bias=FOUR,
        groups=2,
        strides=[2, 2],
        pad_type="same",
        attributes={"strides": [2, 2], "group": 2, "auto_pad": "SAME_UPPER"},
    ),
    "max pool": plain(
        "max_pool",
        "MaxPool",
        **POOL,
        pad_type="valid",
        ceil_mode=True,
        attributes={"ceil_mode": 1, **ONNX_POOL},
    ),
    "average": plain(
        "avg_pool",
        "AveragePool",
        **POOL,
        **PADS,
        attributes={"count_include_pad": 1, **ONNX_POOL, **ONNX_PADS},
    ),
    "average inside": plain(
        "avg_pool",
        "AveragePool",
        **POOL,
        pad_type="same",
        exclude_padding_from_average=True,
        attributes={"auto_pad": "SAME_UPPER", **ONNX_POOL},
    ),
    "linear": (
        lambda x: mb.linear(x=mb.reshape(x=x, shape=[4, 6, 6]), weight=MATRIX),
        lambda net, x: net.MatMul(net.Reshape(x, [4, 6, 6]), MATRIX.T),
    ),
    "constant matmul": plain("matmul", "MatMul", MATRIX.T, y=MATRIX, transpose_y=True),
    "matmul": (
        lambda x: mb.matmul(x=x, y=mb.relu(x=x), transpose_x=True),
        lambda net, x: net.MatMul(net.Transpose(x, perm=[0, 1, 3, 2]), net.Relu(x)),
    ),
    "batch norm": plain(
        "batch_norm",
        "BatchNormalization",
        FOUR,
        -FOUR,
        FOUR + 1,
        FOUR**2 + 1,
        gamma=FOUR,
        beta=-FOUR,
        mean=FOUR + 1,
        variance=FOUR**2 + 1,
    ),
    "instance norm": plain(
        "instance_norm", "InstanceNormalization", FOUR, -FOUR, gamma=FOUR, beta=-FOUR
    ),
    "layer norm": plain(
        "layer_norm", "LayerNormalization", SIX, -SIX, axes=[3], gamma=SIX, beta=-SIX
    ),
    "lrn": plain(
        "local_response_norm", "LRN", size=3, alpha=0.5, attributes={"size": 3, "alpha": 0.5}
    ),
    "softmax": plain("softmax", "Softmax", axis=1, attributes={"axis": 1}),
    "prelu": plain("prelu", "PRelu", FOUR[:, None, None], alpha=FOUR),
    "leaky": plain("leaky_relu", "LeakyRelu", alpha=0.3, attributes={"alpha": 0.3}),
    "elu": plain("elu", "Elu", alpha=0.7, attributes={"alpha": 0.7}),
    "hard sigmoid": plain(
        "sigmoid_hard", "HardSigmoid", alpha=0.3, beta=0.5, attributes={"alpha": 0.3}
    ),
    "clip": plain("clip", "Clip", -0.5, 1.0, alpha=-0.5, beta=1.0),
    "threshold": plain("threshold", "Max", 0.25, alpha=0.25),
    **{
        name: plain(name, name.title())
        for name in ("abs", "erf", "exp", "gelu", "sigmoid", "softplus", "softsign", "tanh")
    },
    "silu": (lambda x: mb.silu(x=x), lambda net, x: net.Mul(x, net.Sigmoid(x))),
    "log": positive("log", "Log"),
    "sqrt": positive("sqrt", "Sqrt"),
    "inverse": positive("inverse", "Reciprocal"),
    "sub": with_relu("sub", "Sub"),
    "div": with_relu("real_div", "Div"),
    "minimum": with_relu("minimum", "Min"),
    "scale": plain("mul", "Mul", FOUR[:, None, None], y=FOUR[:, None, None]),
    "bias": plain("add", "Add", SIX, y=SIX),
    "power": plain("pow", "Pow", 3.0, y=3.0),
    "mean": plain("reduce_mean", "ReduceMean", [2, 3], axes=[2, 3], keep_dims=True),
    "l2": plain("reduce_l2_norm", "ReduceL2", [1], axes=[1], attributes={"keepdims": 0}),
    "transpose": plain(
        "transpose", "Transpose", perm=[0, 2, 3, 1], attributes={"perm": [0, 2, 3, 1]}
    ),
    "flatten": plain("flatten2d", "Flatten", axis=2, attributes={"axis": 2}),
    "tile": plain("tile", "Tile", [1, 2, 1, 3], reps=[1, 2, 1, 3]),
    "reflect": plain(
        "pad",
        "Pad",
        [0, 0, 1, 2, 0, 0, 0, 1],
        pad=[1, 0, 2, 1],
        mode="reflect",
        attributes={"mode": "reflect"},
    ),
    "pad": plain(
        "pad", "Pad", [0, 1, 0, 0, 0, 2, 0, 1], 2.0, pad=[1, 2, 0, 0, 0, 1], constant_val=2.0
    ),
    "crop": plain("crop", "Slice", [1, 0], [4, 5], [2, 3], crop_height=[1, 2], crop_width=[0, 1]),
    "slice": plain(
        "slice_by_index",
        "Slice",
        [0, 1, 5, 0],
        [1, 3, 1, 6],
        [0, 1, 2, 3],
        [1, 1, -1, 2],
        begin=[0, 1, 5, 0],
        end=[1, 3, 1, 0],
        stride=[1, 1, -1, 2],
        end_mask=[False] * 3 + [True],
    ),
    "split and join": (
        lambda x: mb.concat(values=mb.split(x=x, num_splits=2, axis=1)[::-1], axis=3),
        lambda net, x: net.Concat(*net.Split(x, [2, 2], axis=1, outputs=2)[::-1], axis=3),
    ),
    "shuffle": plain(
        "pixel_shuffle",
        "DepthToSpace",
        upscale_factor=2,
        attributes={"blocksize": 2, "mode": "CRD"},
    ),
    "to space": plain("depth_to_space", "DepthToSpace", block_size=2, attributes={"blocksize": 2}),
    "to depth": plain("space_to_depth", "SpaceToDepth", block_size=2, attributes={"blocksize": 2}),
    "nearest": (
        lambda x: mb.upsample_nearest_neighbor(x=x, scale_factor_height=2, scale_factor_width=3),
        resized("nearest", "asymmetric", (12, 18)),
    ),
    "bilinear": (
        lambda x: mb.upsample_bilinear(x=x, scale_factor_height=2, align_corners=False),
        resized("linear", "half_pixel", (12, 6)),
    ),
    "corners": (
        lambda x: mb.resize_bilinear(
            x=x, target_size_height=9, target_size_width=4, sampling_mode="STRICT_ALIGN_CORNERS"
        ),
        resized("linear", "align_corners", (9, 4)),
    ),
}


def save(folder, layers, form, shape=SHAPE, **options):
    program = mb.program(input_specs=[mb.TensorSpec(shape)])(lambda x: layers(x))
    if form == "mlprogram":
        options |= {"compute_precision": ct.precision.FLOAT32}
        options |= {"pass_pipeline": ct.PassPipeline.EMPTY}
    model = ct.convert(program, convert_to=form, skip_model_load=True, **options)
    model.save(str(path := folder / ("m.mlpackage" if form == "mlprogram" else "m.mlmodel")))
    return path
