"""Graph builders for element-wise arithmetic and activations."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir import curves
from openane.compiler.ir.constants import FAR_MEAN, FP32_MAX, rounded
from openane.compiler.ir.curves import Curve
from openane.compiler.ir.evaluate import computed
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import (
    Activation,
    Affine,
    Combine,
    Compare,
    Constant,
    Divide,
    DivMod,
    Operation,
    Planar,
    Relation,
    Reshape,
    Round,
    Rounding,
    Select,
    Sine,
    Softmax,
    Transpose,
    Window,
)
from openane.compiler.ops.shaping import (
    Operand,
    as_node,
    axis_of,
    broadcast,
    common_shape,
    known,
    reshape,
    with_rank,
)

_NEGLIGIBLE = 1e-30
"""Adding so little to a probability only puts a floor under its logarithm."""
_MIRRORED: dict[str, Relation] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def _is_constant(x: Operand) -> bool:
    return not isinstance(x, Node) or isinstance(x.op, Constant)


def compact(values: ArrayLike, rank: int) -> np.ndarray:
    """A constant of the given rank, without the axes along which it does not vary."""
    array = np.asarray(values, np.float64)
    array = array.reshape((1,) * (rank - array.ndim) + array.shape)
    expect(array.size, "a constant operand is empty")
    for axis in range(rank):
        if (array == (first := array.take([0], axis))).all():
            array = first
    return array


def affine(x: Node, scale: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Node:
    x = broadcast(x, common_shape(np.shape(scale), np.shape(offset)))
    op = Affine(compact(scale, x.ndim), compact(offset, x.ndim))
    return x if (op.scale == 1).all() and not op.offset.any() else Node(op, (x,), x.shape)


def _combine(combine: Combine, a: Operand, b: Operand, sign: int = 1) -> Node:
    return _broadcasting(Planar(combine, sign=sign), a, b)


def _broadcasting(op: Operation, *operands: Operand) -> Node:
    sources = [as_node(each) for each in operands]
    shape = common_shape(*(source.shape for source in sources))
    return Node(op, tuple(with_rank(source, len(shape)) for source in sources), shape)


def add(a: Operand, b: Operand) -> Node:
    a, b = (b, a) if _is_constant(a) else (a, b)
    return affine(as_node(a), 1, known(b, "")) if _is_constant(b) else _combine("add", a, b)


def subtract(a: Operand, b: Operand) -> Node:
    if _is_constant(b):
        return add(a, -known(b, "the operand").astype(np.float64))
    return affine(as_node(b), -1, known(a, "")) if _is_constant(a) else _combine("add", a, b, -1)


def multiply(a: Operand, b: Operand) -> Node:
    a, b = (b, a) if _is_constant(a) else (a, b)
    return affine(as_node(a), known(b, "")) if _is_constant(b) else _combine("multiply", a, b)


def divide(a: Operand, b: Operand) -> Node:
    if _is_constant(b):
        x, divisors = as_node(a), known(b, "the divisor").astype(np.float64)
        if (is_zero := divisors == 0).any():
            infinities = by_sign(affine(x, np.copysign(1, divisors)), -math.inf, math.inf, math.inf)
            return where(is_zero, infinities, divide(x, np.where(is_zero, 1, divisors)))
        return affine(x, 1 / divisors)
    # A root's reciprocal is one table, and always within fp16.
    is_root = as_node(b).op == Activation(curves.SQRT)
    if is_root or (_is_constant(a) and (known(a, "") == 1).all()):
        return multiply(a, activate(as_node(b), curves.RECIPROCAL))
    return _broadcasting(Divide(), a, b)


def _extreme(combine: Combine, a: Operand, b: Operand) -> Node:
    a, b = (b, a) if _is_constant(a) else (a, b)
    if not _is_constant(b):
        return _combine(combine, a, b)
    x, bound = as_node(a), known(b, "the bound").astype(np.float64)
    if bound.size != 1:
        return _combine(combine, x, bound)
    low, high = (bound.item(), math.inf) if combine == "maximum" else (-math.inf, bound.item())
    return clip(with_rank(x, bound.ndim), low, high)


def maximum(a: Operand, b: Operand) -> Node:
    return _extreme("maximum", a, b)


def minimum(a: Operand, b: Operand) -> Node:
    return _extreme("minimum", a, b)


def activate(x: Node, curve: Curve) -> Node:
    return Node(Activation(curve), (x,), x.shape)


def relu(x: Node) -> Node:
    return activate(x, curves.RELU)


def clip(x: Node, low: float, high: float) -> Node:
    low = -math.inf if low <= -FP32_MAX else min(low, high)
    high = math.inf if high >= FP32_MAX else high
    if high == math.inf and low in (0, -math.inf):
        return x if low else relu(x)
    return activate(x, curves.ramp(low=low, high=high))


def leaky_relu(x: Node, slope: Operand) -> Node:
    if _is_constant(slope):
        values = known(slope, "the slope").astype(np.float64)
        if values.size and np.ptp(values) == 0:
            curve = curves.ramp(negative_slope=float(values.flat[0]))
            return activate(broadcast(x, values.shape), curve)
    return subtract(relu(x), multiply(relu(affine(x, -1)), slope))


def channel_leaky_relu(x: Node, slopes: Operand) -> Node:
    return leaky_relu(x, reshape(as_node(slopes), (-1,) + (1,) * (x.ndim - 2)))


def absolute(x: Node) -> Node:
    return leaky_relu(x, -1.0)


def hard_sigmoid(x: Node, slope: float = 1 / 6, offset: float = 0.5) -> Node:
    return activate(affine(x, slope), curves.ramp(low=-offset, high=1 - offset, offset=offset))


def hard_swish(x: Node) -> Node:
    return multiply(x, hard_sigmoid(x))


def sigmoid(x: Node) -> Node:
    return activate(x, curves.SIGMOID)


def tanh(x: Node) -> Node:
    return activate(x, curves.TANH)


def scaled_tanh(x: Node, outer: float, inner: float) -> Node:
    return affine(tanh(affine(x, inner)), outer)


def erf(x: Node) -> Node:
    return activate(x, curves.ERF)


def gelu(x: Node, *, approximate: bool = False) -> Node:
    return activate(x, curves.GELU_TANH if approximate else curves.GELU)


def silu(x: Node, slope: float = 1.0) -> Node:
    """A product is several times closer than one table for the whole function."""
    return multiply(x, sigmoid(affine(x, slope)))


def softplus(x: Node) -> Node:
    return activate(x, curves.SOFTPLUS)


def mish(x: Node) -> Node:
    return multiply(x, tanh(softplus(x)))


def thresholded_relu(x: Node, threshold: float, relation: Relation = ">") -> Node:
    return where(compare(relation, x, threshold), x, 0.0)


def softsign(x: Node) -> Node:
    return divide(x, affine(absolute(x), 1, 1))


def elu(x: Node, alpha: float = 1.0) -> Node:
    return activate(x, curves.ELU) if alpha == 1 else leaky_relu(elu(x), alpha)


def celu(x: Node, alpha: float) -> Node:
    expect(alpha, "its alpha is 0")
    if alpha > 0:
        return affine(elu(affine(x, 1 / alpha)), alpha)
    growth = affine(clip(x, -math.inf, 0), 1 / alpha)
    return add(affine(multiply(exp(growth), elu(affine(growth, -1))), -alpha), relu(x))


def exp(x: Node) -> Node:
    return activate(affine(x, math.log2(math.e)), curves.EXP2)


def log(x: Node) -> Node:
    return _log_without_storing(x) or activate(x, curves.LOG)


def _log_without_storing(x: Node) -> Node | None:
    """The logarithm from what x is made of, where x itself may be too small for fp16."""
    if not x.inputs:
        return None
    op, source = x.op, x.inputs[0]
    match op:
        case Softmax(is_log=False):
            return Node(replace(op, is_log=True), x.inputs, x.shape)
        case Activation(curves.SIGMOID):
            return affine(softplus(affine(source, -op.scale)), -1)
        case Activation(curves.EXP2):
            return affine(source, op.scale * math.log(2))
        case Activation(Curve(clips=(low, high))) if low > 0 and op.scale == 1:
            return clip(_log_without_storing(source) or log(relu(source)), *np.log([low, high]))
        case Reshape() | Transpose() | Window() if inner := _log_without_storing(source):
            return Node(op, (inner,), x.shape)
        case Affine(relu=False) if op.is_uniform:
            return _log_of_line(source, op.scale.item(), op.offset.item())
    return None


def _log_of_line(x: Node, scale: float, offset: float) -> Node | None:
    if (scale, offset) == (-1, 1) and x.op == Activation(curves.SIGMOID):
        return affine(softplus(x.inputs[0]), -1)
    if scale <= 0 or not 0 <= offset < 2.0**-10 or not (inner := _log_without_storing(x)):
        return None
    inner = affine(inner, 1, math.log(scale))
    if not offset:
        return inner
    floored = clip(inner, math.log(offset), math.inf)
    if offset < _NEGLIGIBLE:
        return floored
    return add(floored, softplus(affine(absolute(affine(inner, 1, -math.log(offset))), -1)))


def sqrt(x: Node) -> Node:
    return activate(x, curves.SQRT)


def rsqrt(x: Node) -> Node:
    return activate(x, curves.RSQRT)


def square(x: Node) -> Node:
    return multiply(x, x)


def power(base: Operand, exponent: Operand) -> Node:
    if _is_constant(base) and ((values := known(base, "the base")) > 0).all():
        return exp(affine(as_node(exponent), np.log(values.astype(np.float64))))
    exponents = known(exponent, "the exponent, or a positive base,").astype(np.float64)
    expect((np.abs(exponents) <= FP32_MAX).all(), "its exponent is not a finite float32")
    if not exponents.size or np.ptp(exponents):
        raise Unsupported("the exponent must be the same for every element")
    x, n = broadcast(as_node(base), exponents.shape), float(exponents.flat[0])
    if n < 0:
        return divide(1.0, power(x, -n))
    if n in (0, 0.5, 1):
        return affine(x, 0, 1) if n == 0 else x if n == 1 else sqrt(x)
    if not n.is_integer():
        return activate(affine(activate(x, curves.LOG2), n), curves.EXP2)
    even = square(power(x, n // 2))
    return multiply(even, x) if n % 2 else even


def check_integer_power(exponent: Operand) -> None:
    """Only repeated products give integers that need no truncating."""
    values = known(exponent, "the exponent of an integer").astype(np.float64)
    if (values < 0).any() or (values % 1).any():
        raise Unsupported("the exponent of an integer must be whole and not negative")


def by_sign(x: Node, negative: float, zero: float, positive: float) -> Node:
    """One of three values. Comparisons give 0 and 1 this way."""
    return activate(x, curves.step(negative, zero, positive))


def rounded_by(mode: Rounding, x: Node) -> Node:
    if isinstance(x.op, Constant):
        return as_node(computed(Node(Round(mode), (x,), x.shape)))
    return Node(Round(mode), (x,), x.shape)


def as_integers(x: Node, given: np.dtype | None, wanted: np.dtype) -> Node:
    """A cast to truth values or integers. `given` is the type of x, if that holds such."""
    if wanted.kind == "b":
        return x if given == wanted else by_sign(x, 1, 0, 1)
    has_room = given is not None and (np.can_cast(given, wanted) or wanted in (np.int32, np.int64))
    return x if has_room else rounded_by("trunc", x)


def div_mod(a: Operand, b: Operand, *, is_remainder: bool = False, floors: bool = True) -> Node:
    """The whole quotient, rounded down or else towards 0, or the remainder."""
    if _is_constant(b):
        divisors = known(b, "the divisor")
        expect(divisors.size and divisors.all(), "it divides by 0")
        expect(np.isfinite(divisors).all(), "its divisor is not finite")
    return _broadcasting(DivMod(is_remainder, floors), a, b)


def sine(x: Node) -> Node:
    return Node(Sine(), (x,), x.shape)


def cosine(x: Node) -> Node:
    return Node(Sine(0.25), (x,), x.shape)


def where(condition: Operand, a: Operand, b: Operand) -> Node:
    if _is_constant(condition) and np.unique(truths := known(condition, "") != 0).size == 1:
        shape = common_shape(*(as_node(each).shape for each in (condition, a, b)))
        return broadcast(as_node(a if truths.all() else b), shape)
    return _broadcasting(Select(), condition, a, b)


def compare(relation: Relation, a: Operand, b: Operand) -> Node:
    """1 where `a relation b` holds, and 0 elsewhere."""
    if _is_constant(a):
        relation, a, b = _MIRRORED.get(relation, relation), b, a
    return _broadcasting(Compare(relation), a, b)


def wrapped(x: Node, low: int) -> Node:
    """A whole number as 8 bits hold it, from `low` up."""
    rest = affine(activate(affine(x, 1 / 256), curves.FRACTION), 256)
    rest = add(rest, affine(compare("<", rest, low), 256))
    rest = add(rest, affine(compare(">", rest, low + 255), -256)) if low else rest
    return clip(rest, low, low + 255)  # changes no value, but shows their range


def per_channel(x: Node, scale: Operand | None, offset: Operand | None, axis: int = 1) -> Node:
    shape = (-1,) + (1,) * (x.ndim - 1 - axis_of(x, axis))

    def shaped(values: Operand) -> Operand:
        return reshape(values, shape) if isinstance(values, Node) else np.reshape(values, shape)

    x = x if scale is None else multiply(x, shaped(scale))
    return x if offset is None else add(x, shaped(offset))


def batch_norm(
    x: Node, gamma: ArrayLike, beta: ArrayLike, mean: ArrayLike, variance: ArrayLike, epsilon: float
) -> Node:
    common_shape(*map(np.shape, (gamma, beta, mean, variance)))
    deviation = np.sqrt(np.asarray(variance, np.float64) + epsilon)
    scale = np.asarray(gamma, np.float64) / deviation
    # A mean of many deviations comes off first, or its rounding in the offset would show.
    is_far = np.abs(mean) > FAR_MEAN * deviation
    centre = np.nan_to_num(rounded(mean), posinf=0, neginf=0) * is_far.any()
    offset = np.asarray(beta) - scale * (np.asarray(mean) - centre)
    return per_channel(per_channel(x, None, -centre), scale, offset)
