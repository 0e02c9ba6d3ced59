"""ONNX's element-wise operations and casts."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.onnx_call import Call, Operation
from openane.compiler.ir.graph import Node
from openane.compiler.ops import arithmetic, special
from openane.compiler.ops.arithmetic import affine
from openane.compiler.ops.shaping import as_node, axis_of, reshape

_FLOATS = ("FLOAT", "FLOAT16", "DOUBLE", "BFLOAT16")
_INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]


def _unary(function: Callable[..., Node], **defaults: float) -> Operation:
    return lambda c: function(c.x, *(c.get(name, value) for name, value in defaults.items()))


def _binary(function: Callable[[Any, Any], Node]) -> Operation:
    def translate(c: Call) -> Node:
        if c.get("broadcast") and "axis" in c.attributes:  # before operator set 7
            b = as_node(c[1])
            trailing = (1,) * (c.x.ndim - axis_of(c.x, c.get("axis")) - b.ndim)
            return function(c[0], reshape(b, b.shape + trailing))
        return as_node(reduce(function, c.sources))

    return translate


def _prelu(c: Call) -> Node:
    slope = as_node(c[1])
    if c.opset < 7 and slope.ndim == 1 and c.x.ndim > 1:
        return arithmetic.channel_leaky_relu(c.x, slope)
    return arithmetic.leaky_relu(c.x, slope)


def _clip(c: Call) -> Node:
    if isinstance(c[1], Node) or isinstance(c[2], Node):
        raised = c.x if c[1] is None else arithmetic.maximum(c.x, c[1])
        return raised if c[2] is None else arithmetic.minimum(raised, c[2])
    low, high = c.number(1, "min", -math.inf), c.number(2, "max", math.inf)
    return arithmetic.clip(c.x, low, high)


def _cast(c: Call) -> Node:
    expect(c.get("to") in TensorProto.DataType.values(), f"there is no type {c.get('to')!r}")
    target = TensorProto.DataType.Name(c.attributes["to"])
    if target in _FLOATS:
        return c.x
    if target in ("BOOL", *_INTEGERS):
        return arithmetic.as_integers(c.x, c.whole[0], np.dtype(target.lower()))
    raise Unsupported(f"the engine cannot convert to {target}")


def _cast_like(c: Call) -> Any:
    if (kind := c.whole[1]) is not None:
        is_known = not isinstance(c[0], Node)
        return c[0].astype(kind) if is_known else arithmetic.as_integers(c.x, c.whole[0], kind)
    if not isinstance(c[1], Node) and c[1].dtype not in (np.float16, np.float32, float):
        raise Unsupported("the engine converts only to floating point")
    return c[0] if isinstance(c[0], Node) else c[0].astype(np.float32)


def _power(c: Call) -> Node:
    if c.whole[0] is not None:
        arithmetic.check_integer_power(c[1])
    return _binary(arithmetic.power)(c)


def _divide(c: Call) -> Node:
    if c.whole[0] is not None:
        return _binary(partial(arithmetic.div_mod, floors=False))(c)
    return _binary(arithmetic.divide)(c)


def _dropout(c: Call) -> Node:
    if c.number(2, "training_mode", 0) and c.number(1, "ratio", 0.5):
        raise Unsupported("it is in training mode")
    return c.x


def _image_scaler(c: Call) -> Node:
    return affine(c.x, c.get("scale", 1.0), np.reshape(c.get("bias", 0.0), (-1, 1, 1)))


ELEMENTWISE_OPERATIONS: dict[str, Operation] = {
    "Abs": _unary(arithmetic.absolute),
    "Add": _binary(arithmetic.add),
    "And": _binary(arithmetic.multiply),
    "Cast": _cast,
    "CastLike": _cast_like,
    "Ceil": lambda c: arithmetic.rounded_by("ceil", c.x),
    "Celu": _unary(arithmetic.celu, alpha=1.0),
    "Clip": _clip,
    "Cos": _unary(arithmetic.cosine),
    "Div": _divide,
    "Dropout": _dropout,
    "Elu": _unary(arithmetic.elu, alpha=1.0),
    "Equal": _binary(partial(arithmetic.compare, "==")),
    "Erf": _unary(arithmetic.erf),
    "Exp": _unary(arithmetic.exp),
    "Floor": lambda c: arithmetic.rounded_by("floor", c.x),
    "Gelu": lambda c: arithmetic.gelu(
        c.x, approximate=c.choice("approximate", "none", "tanh") == "tanh"
    ),
    "Greater": _binary(partial(arithmetic.compare, ">")),
    "GreaterOrEqual": _binary(partial(arithmetic.compare, ">=")),
    "HardSigmoid": _unary(arithmetic.hard_sigmoid, alpha=0.2, beta=0.5),
    "HardSwish": _unary(arithmetic.hard_swish),
    "ImageScaler": _image_scaler,
    "IsInf": lambda c: special.is_infinite(
        c.x, positive=bool(c.get("detect_positive", 1)), negative=bool(c.get("detect_negative", 1))
    ),
    "IsNaN": _unary(special.is_nan),
    "LeakyRelu": _unary(arithmetic.leaky_relu, alpha=0.01),
    "Less": _binary(partial(arithmetic.compare, "<")),
    "LessOrEqual": _binary(partial(arithmetic.compare, "<=")),
    "Log": _unary(arithmetic.log),
    "Max": _binary(arithmetic.maximum),
    "Mean": lambda c: affine(_binary(arithmetic.add)(c), 1 / len(c.sources)),
    "Min": _binary(arithmetic.minimum),
    "Mish": _unary(arithmetic.mish),
    "Mod": lambda c: arithmetic.div_mod(c[0], c[1], is_remainder=True, floors=not c.get("fmod")),
    "Mul": _binary(arithmetic.multiply),
    "Neg": lambda c: affine(c.x, -1),
    "Not": lambda c: affine(c.x, -1, 1),
    "Or": _binary(arithmetic.maximum),
    "PRelu": _prelu,
    "Pow": _power,
    "Reciprocal": lambda c: arithmetic.divide(1.0, c.x),
    "Relu": _unary(arithmetic.relu),
    "Round": lambda c: arithmetic.rounded_by("nearest", c.x),
    "Selu": lambda c: affine(arithmetic.elu(c.x, c.get("alpha", 1.673263)), c.get("gamma", 1.0507)),
    "Sigmoid": _unary(arithmetic.sigmoid),
    "Sign": lambda c: arithmetic.by_sign(c.x, -1, 0, 1),
    "Sin": _unary(arithmetic.sine),
    "Softplus": _unary(arithmetic.softplus),
    "Softsign": _unary(arithmetic.softsign),
    "Sqrt": _unary(arithmetic.sqrt),
    "Sub": _binary(arithmetic.subtract),
    "Sum": _binary(arithmetic.add),
    "Swish": _unary(arithmetic.silu, alpha=1.0),
    "Tanh": _unary(arithmetic.tanh),
    "ThresholdedRelu": _unary(arithmetic.thresholded_relu, alpha=1.0),
    "Where": lambda c: arithmetic.where(c[0], c[1], c[2]),
    "Xor": _binary(partial(arithmetic.compare, "!=")),
}
