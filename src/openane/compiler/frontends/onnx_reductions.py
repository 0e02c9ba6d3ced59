"""ONNX's reductions, softmax and norms."""

from functools import partial
from typing import Any

from openane.compiler.errors import Unsupported
from openane.compiler.frontends.onnx_call import Call, Operation
from openane.compiler.ir.graph import Node
from openane.compiler.ops import arithmetic, pooling, ranking, reductions
from openane.compiler.ops.shaping import axis_of, known, reshape


def _reduction(name: str, c: Call) -> Node:
    if c.whole[0] is not None and name not in ("sum", "max", "min", "l1", "sumsquare"):
        raise Unsupported("the engine cannot round to integers")
    axes = c.setting(1, "axes") or ([] if c.get("noop_with_empty_axes") else None)
    return reductions.named_reduction(name, c.x, axes, bool(c.get("keepdims", 1)))


def _arg_extreme(kind: Any, c: Call) -> Node:
    last = bool(c.get("select_last_index"))
    return ranking.arg_extreme(kind, c.x, c.get("axis", 0), c.get("keepdims", 1), last=last)


def _top_k(c: Call) -> list[Node]:
    count, largest = int(c.number(1, "k", 0)), bool(c.get("largest", 1))
    return ranking.top_k(c.x, count, c.get("axis", -1), largest=largest)


def _from_axis(c: Call, default: int) -> range:
    return range(axis_of(c.x, c.get("axis", default)), c.x.ndim)


def _softmax_axes(c: Call) -> Any:
    return _from_axis(c, min(1, c.x.ndim - 1)) if c.opset < 13 else [c.get("axis", -1)]


def _batch_norm(c: Call) -> Node:
    if c.get("training_mode") or not c.get("spatial", 1):
        raise Unsupported("it is in training mode, or has statistics for each position")
    gamma, beta, mean, variance = (known(x, "its statistics") for x in c.sources[1:])
    return arithmetic.batch_norm(c.x, gamma, beta, mean, variance, c.get("epsilon", 1e-5))


def _instance_norm(c: Call) -> Node:
    y = reductions.standardize(c.x, range(2, c.x.ndim), c.get("epsilon", 1e-5))
    return arithmetic.per_channel(y, c[1], c[2])


def _group_norm(c: Call) -> Node:
    groups = reshape(c.x, (*c.x.shape[:1], c.attributes["num_groups"], -1))
    y = reductions.standardize(groups, [2], c.get("epsilon", 1e-5))
    if c.opset < 21:
        return reshape(arithmetic.per_channel(y, c[1], c[2]), c.x.shape)
    return arithmetic.per_channel(reshape(y, c.x.shape), c[1], c[2])


def _layer_norm(c: Call) -> list[Node]:
    axes, epsilon = _from_axis(c, -1), c.get("epsilon", 1e-5)
    mean = reductions.mean(c.x, axes)
    inverse = reductions.inverse_rms(arithmetic.subtract(c.x, mean), axes, epsilon)
    y = arithmetic.multiply(reductions.normalize(c.x, axes, epsilon), c[1])
    return [y if c[2] is None else arithmetic.add(y, c[2]), mean, inverse]


def _rms_norm(c: Call) -> Node:
    y = reductions.normalize(c.x, _from_axis(c, -1), c.get("epsilon", 1e-5), centres=False)
    return arithmetic.multiply(y, c[1])


def _lp_norm(c: Call) -> Node:
    axes = [c.get("axis", -1)]
    if c.choice("p", 2, 1) == 2:
        return reductions.l2_normalize(c.x, axes)
    return arithmetic.divide(c.x, reductions.named_reduction("l1", c.x, axes, True))


def _lrn(c: Call) -> Node:
    settings = c.attributes["size"], c.get("alpha", 1e-4), c.get("beta", 0.75), c.get("bias", 1.0)
    return pooling.local_response_norm(c.x, *settings)


REDUCING_OPERATIONS: dict[str, Operation] = {
    **{f"Reduce{name}": partial(_reduction, name.lower()) for name in reductions.NAMES},
    "ArgMax": partial(_arg_extreme, "maximum"),
    "ArgMin": partial(_arg_extreme, "minimum"),
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LRN": _lrn,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": lambda c: reductions.softmax(c.x, _softmax_axes(c), is_log=True),
    "LpNormalization": _lp_norm,
    "RMSNormalization": _rms_norm,
    "Softmax": lambda c: reductions.softmax(c.x, _softmax_axes(c)),
    "TopK": _top_k,
}
