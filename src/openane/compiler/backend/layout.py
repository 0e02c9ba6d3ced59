"""Tensors as strided views of storage, so that reshapes, transposes and slices move no data."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from openane.compiler.ir.operations import Pair, Shape

Digits = tuple[Pair, ...]
"""One axis as (size, stride) pairs, slowest first. There are several after a reshape has joined
axes that are not next to each other in storage, and none for an axis of size 1."""


@dataclass(eq=False)
class Storage:
    """`size` elements: an input or output at `bar`, constant `values`, or an intermediate."""

    size: int
    bar: int | None = None
    values: np.ndarray | None = field(default=None, repr=False)
    needs_memory: bool = False
    """The kernel DMA reads it, in a build where that cannot reach L2."""

    @property
    def is_intermediate(self) -> bool:
        return self.bar is None and self.values is None and self is not CHAIN


CHAIN = Storage(0)
"""Stands for a tensor that passes between two chained tasks, and is stored nowhere."""


@dataclass(frozen=True)
class Layout:
    """The offset and the strides count elements."""

    storage: Storage
    offset: int
    axes: tuple[Digits, ...]

    @classmethod
    def dense(
        cls, shape: Shape, order: Sequence[int] | None = None, storage: Storage | None = None
    ) -> "Layout":
        """A tensor with no gaps. `order` lists its axes from the slowest to the fastest."""
        strides, size = {}, 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis], size = size, size * shape[axis]
        axes = tuple(joined([(count, strides[axis])]) for axis, count in enumerate(shape))
        return cls(storage or Storage(size), 0, axes)

    @classmethod
    def chained(cls, shape: Shape) -> "Layout":
        return cls(CHAIN, 0, tuple(joined([(count, 0)]) for count in shape))

    @property
    def shape(self) -> Shape:
        return tuple(math.prod(size for size, _ in digits) for digits in self.axes)

    @property
    def distinct(self) -> int:
        """How many elements there are, not counting repeats."""
        return math.prod(size for digits in self.axes for size, stride in digits if stride)

    @property
    def is_whole(self) -> bool:
        """Whether it has every element of its storage just once."""
        digits = sorted((x for digits in self.axes for x in digits), key=lambda x: -x[1])
        return not self.offset and joined(digits) == joined([(self.storage.size, 1)])

    def is_simple(self, first: int = 0) -> bool:
        """Whether each axis from `first` on has a single stride."""
        return all(len(digits) <= 1 for digits in self.axes[first:])

    def order(self) -> tuple[int, ...]:
        """The axes from the slowest to the fastest. Those that stand still come first."""
        steps = [min((step for _, step in each if step), default=math.inf) for each in self.axes]
        return tuple(sorted(range(len(steps)), key=lambda axis: -steps[axis]))

    def stride(self, axis: int) -> int:
        """The step from an axis's first element to its second, or 0 if it has only one."""
        return self.axes[axis][-1][1] if self.axes[axis] else 0

    def offsets(self, axis: int) -> list[int]:
        """How far each index along an axis is from the first."""
        steps = ([index * stride for index in range(size)] for size, stride in self.axes[axis])
        return [sum(parts) for parts in product(*steps)]

    def pick(self, axes: Iterable[int]) -> "Layout":
        """These axes in this order, at index 0 of any others."""
        return replace(self, axes=tuple(self.axes[axis] for axis in axes))

    def broadcast(self, shape: Shape) -> "Layout":
        pairs = zip(self.axes, shape, strict=True)
        return replace(self, axes=tuple(digits or joined([(size, 0)]) for digits, size in pairs))

    def reshape(self, shape: Shape) -> "Layout | None":
        """None if strides cannot express the result."""
        left = list(joined(digit for digits in self.axes for digit in digits))
        axes = []
        for wanted in shape:
            digits = []
            while wanted > 1:
                size, stride = left.pop(0)
                if wanted % size:
                    if size % wanted:
                        return None
                    left.insert(0, (size // wanted, stride))
                    size, stride = wanted, stride * (size // wanted)
                digits.append((size, stride))
                wanted //= size
            axes.append(tuple(digits))
        return replace(self, axes=tuple(axes))

    def window(self, axis: int, start: int, steps: Sequence[Pair]) -> "Layout | None":
        """As `operations.Window`. None if strides cannot express the result."""
        (_, stride), *inner = self.axes[axis] or [(1, 0)]
        block = math.prod(count for count, _ in inner)
        if start % block:
            return None
        axes = []
        for count, step in steps:
            if count == 1 or step % block == 0:
                axes.append(joined([(count, step // block * stride)]))
            elif step == 1 and count % block == 0 and sum(n > 1 and s > 0 for n, s in steps) == 1:
                axes.append(joined([(count // block, stride), *inner]))
            else:
                return None
        offset = self.offset + start // block * stride
        return Layout(self.storage, offset, (*self.axes[:axis], *axes, *self.axes[axis + 1 :]))

    def cut(self, axis: int, first: int, count: int, step: int = 1) -> "Layout":
        """A slice that strides are known to express."""
        part = self.window(axis, first, [(count, step)])
        assert part is not None
        return part


def joined(digits: Iterable[Pair]) -> Digits:
    """Without digits of size 1, and with neighbours that one stride covers made one."""
    result: list[Pair] = []
    for size, stride in digits:
        if size == 1:
            continue
        if result and result[-1][1] == size * stride:
            size *= result.pop()[0]
        result.append((size, stride))
    return tuple(result)
