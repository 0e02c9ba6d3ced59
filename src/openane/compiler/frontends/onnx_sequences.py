"""ONNX's sequences. Their lengths are known when compiling, so they are lists of tensors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.frontends.onnx_call import Call, Operation
from openane.compiler.ir.graph import Node
from openane.compiler.ops import shaping
from openane.compiler.ops.shaping import axis_of, known
from openane.isa.program import MAX_TASKS


@dataclass(frozen=True)
class Tensors:
    items: tuple[Any, ...] = ()


def _items(c: Call) -> tuple[Any, ...]:
    expect(isinstance(c[0], Tensors), "its first input is not a sequence")
    return tuple(c[0].items)


def _split(c: Call) -> Tensors:
    size = c.x.shape[axis := axis_of(c.x, c.get("axis", 0))]
    sizes = np.array(1) if c[1] is None else known(c[1], "its input 'split'")
    if not sizes.ndim:
        expect(sizes > 0, "its parts must have a positive size")
        if size > MAX_TASKS * int(sizes):
            raise Unsupported(f"it makes more than {MAX_TASKS:,} parts")
        sizes = np.diff([*range(0, size, sizes), size])
    parts = shaping.split(c.x, axis, sizes.ravel().tolist())
    if c[1] is None and not c.get("keepdims", 1):
        parts = [shaping.squeeze(part, [axis]) for part in parts]
    if isinstance(c[0], Node):
        return Tensors(tuple(parts))
    return Tensors(tuple(known(part, "").astype(c[0].dtype) for part in parts))


def _position(c: Call, index: int, default: int, beyond: int = 0) -> int:
    count, position = len(_items(c)), int(c.number(index, "position", default))
    expect(-count <= position < count + beyond, f"a sequence of {count} has no place {position}")
    return position + count * (position < 0)


def _insert(c: Call) -> Tensors:
    at = _position(c, 2, len(items := _items(c)), beyond=1)
    return Tensors((*items[:at], c[1], *items[at:]))


def _join(c: Call) -> Node:
    return (shaping.stack if c.get("new_axis") else shaping.concat)(_items(c), c.get("axis"))


SEQUENCE_OPERATIONS: dict[str, Operation] = {
    "ConcatFromSequence": _join,
    "SequenceAt": lambda c: _items(c)[_position(c, 1, 0)],
    "SequenceConstruct": lambda c: Tensors(tuple(c.sources)),
    "SequenceEmpty": lambda c: Tensors(),
    "SequenceInsert": _insert,
    "SequenceLength": lambda c: np.array(len(_items(c)), np.int64),
    "SplitToSequence": _split,
}
