"""ONNX's operations that move, pad or resize a tensor, or give its shape."""

from collections.abc import Callable

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.onnx_call import Call, Operation, pad_pairs
from openane.compiler.ir.graph import Node
from openane.compiler.ops import resampling, shaping
from openane.compiler.ops.shaping import axis_of, check_lengths, reshape
from openane.isa.errors import InputError

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _constant(c: Call) -> np.ndarray:
    expect(len(c.attributes) == 1, "it needs exactly one value")
    ((name, value),) = c.attributes.items()
    return np.asarray(value, np.float32 if name.startswith("value_float") else None)


def _reshape(c: Call) -> Node:
    copies = not c.get("allowzero")
    sizes = enumerate(c.setting(1, "shape", []))
    return reshape(
        c.x, [c.x.shape[axis_of(c.x, i)] if size == 0 and copies else size for i, size in sizes]
    )


def _split(c: Call) -> list[Node]:
    size = c.x.shape[axis := axis_of(c.x, c.get("axis", 0))]
    part = -(-size // c.outputs)
    even = [max(0, min(part, size - index * part)) for index in range(c.outputs)]
    return shaping.split(c.x, axis, c.setting(1, "split") or even)


def _pad(c: Call) -> Node:
    widths = [(0, 0)] * c.x.ndim
    pairs = pad_pairs(c.setting(1, "pads", c.get("paddings")))
    check_lengths(len(axes := c.setting(3, "axes", range(c.x.ndim))), pads=pairs)
    for axis, pair in zip(axes, pairs, strict=True):
        widths[axis_of(c.x, axis)] = pair
    return shaping.pad(c.x, widths, c.get("mode", "constant"), c.number(2, "value", 0))


def _is_channel_first(c: Call) -> bool:
    return bool(c.choice("mode", "DCR", "CRD") == "CRD")


def _depth_to_space(c: Call) -> Node:
    block = c.attributes["blocksize"]
    return shaping.depth_to_space(c.x, (block, block), channel_first=_is_channel_first(c))


def _space_to_depth(c: Call) -> Node:
    block = c.attributes["blocksize"]
    return shaping.space_to_depth(c.x, block, channel_first=_is_channel_first(c))


def _resize(c: Call) -> Node:
    x, is_old = c.x, c.opset < 11
    mode = c.choice("mode", "nearest", "linear", "bilinear", "cubic")
    coordinates = c.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    if c.get("antialias"):
        raise Unsupported("antialiasing is not supported")
    if coordinates == "tf_crop_and_resize":
        raise Unsupported("cropping to a region is not supported")
    if mode != "nearest" and c.whole[0] is not None:
        raise Unsupported("the engine cannot round to integers")
    places = {}
    for axis, size, scale in _resized_axes(c):
        if scale == 1 and size == x.shape[axis]:
            continue  # whatever the coordinates, as for the batch and the channels
        places[axis] = resampling.source_positions(x.shape[axis], size, coordinates, scale)
        if mode == "nearest":
            old_rule = "floor" if scale >= 1 else "ceil"
            rule = old_rule if is_old else c.choice("nearest_mode", *_ROUNDINGS)
            places[axis] = _ROUNDINGS[rule](np.round(places[axis], 9))
    if mode == "cubic":
        sharpness, excludes = c.get("cubic_coeff_a", -0.75), bool(c.get("exclude_outside"))
        return resampling.resize_cubic(x, places, sharpness, excludes_outside=excludes)
    return resampling.resize(x, places, linear=mode != "nearest")


def _resized_axes(c: Call) -> list[tuple[int, int, float]]:
    """Each axis with its new size and its scale."""
    axes = [axis_of(c.x, axis) for axis in c.get("axes", range(c.x.ndim))]
    old = np.array([c.x.shape[axis] for axis in axes])
    if sizes := c.setting(3, "sizes"):
        check_lengths(len(axes), sizes=sizes)
        scales = sizes / old
        policy = c.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
        if policy != "stretch":
            scales[:] = scales.min() if policy == "not_larger" else scales.max()
            sizes = np.floor(scales * old + 0.5)
    elif scales := c.setting(1 if c.opset < 11 else 2, "scales"):
        check_lengths(len(axes), scales=scales)
        sizes = np.floor(np.float32(scales) * old.astype(np.float32))
    else:
        raise InputError("it has neither scales nor sizes")
    expect(np.isfinite(sizes).all(), "its scales are not finite")
    return list(zip(axes, map(int, sizes), map(float, scales), strict=True))


SHAPING_OPERATIONS: dict[str, Operation] = {
    "Concat": lambda c: shaping.concat(c.sources, c.get("axis", 1)),
    "Constant": _constant,
    "DepthToSpace": _depth_to_space,
    "Expand": lambda c: shaping.broadcast(c.x, c.setting(1, "shape")),
    "Flatten": lambda c: shaping.flatten(c.x, c.get("axis", 1)),
    "Identity": lambda c: c.x,
    "Pad": _pad,
    "Reshape": _reshape,
    "Resize": _resize,
    "Shape": lambda c: np.array(c.x.shape[c.get("start", 0) : c.get("end")], np.int64),
    "Size": lambda c: np.array(c.x.size, np.int64),
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": lambda c: shaping.squeeze(c.x, c.setting(1, "axes") or None),
    "Tile": lambda c: shaping.tile(c.x, c.setting(1, "repeats")),
    "Transpose": lambda c: shaping.transpose(c.x, c.get("perm", range(c.x.ndim)[::-1])),
    "Unsqueeze": lambda c: shaping.unsqueeze(c.x, c.setting(1, "axes")),
    "Upsample": _resize,
    "ai.onnx.ml.ZipMap": lambda c: c.x,
}
