"""Graph builders for matrix products and attention, whose sides may both arrive at run time."""

import math

import numpy as np

from openane.compiler.errors import Unsupported, expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Constant, MatMul
from openane.compiler.limits import MAX_CHANNELS
from openane.compiler.ops.arithmetic import add, affine, multiply, scaled_tanh, where
from openane.compiler.ops.products import mix
from openane.compiler.ops.reductions import reduce, softmax
from openane.compiler.ops.shaping import (
    Operand,
    as_node,
    broadcast,
    common_shape,
    concat,
    cut,
    reshape,
    squeeze,
    transpose,
    with_rank,
)
from openane.isa.errors import InputError


def swap_last(x: Node) -> Node:
    return transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def matmul(left: Operand, right: Operand) -> Node:
    """The product by numpy's rules. Either side may be known only at run time."""
    a, b = as_node(left), as_node(right)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[max(-2, -b.ndim)]:
        raise InputError(f"cannot multiply matrices of {a.shape} and {b.shape}")
    if b.ndim == 1:
        return squeeze(matmul(a, reshape(b, (-1, 1))), [-1])
    if a.ndim == 1:
        return squeeze(matmul(reshape(a, (1, -1)), b), [-2])
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    (m, k), n = a.shape[-2:], b.shape[-1]
    if isinstance(b.op, Constant) and b.size == k * n:
        return with_rank(mix(a, -1, b.op.values.reshape(k, n).T), len(batch) + 2)
    if isinstance(a.op, Constant) and a.size == m * k:
        return with_rank(mix(b, -2, a.op.values.reshape(m, k)), len(batch) + 2)
    if k == 1 and Constant in (type(a.op), type(b.op)):
        return multiply(a, b)
    if b.size == k * n:
        a, b = reshape(a, (1, -1, k)), reshape(b, (1, k, n))
    else:
        a = reshape(broadcast(a, (*batch, m, k)), (-1, m, k))
        b = reshape(broadcast(b, (*batch, k, n)), (-1, k, n))
    return reshape(_products(a, b), (*batch, m, n))


def _products(a: Node, b: Node) -> Node:
    """Rows and terms are channels of a descriptor, so too many of them are halved."""
    groups, rows, terms = a.shape
    if rows > MAX_CHANNELS:
        return concat([_products(half, b) for half in _halved(a, 1)], 1)
    if terms > MAX_CHANNELS:
        return add(*map(_products, _halved(a, 2), _halved(b, 1)))
    return Node(MatMul(), (a, b), (groups, rows, b.shape[2]))


def _halved(x: Node, axis: int) -> tuple[Node, Node]:
    middle = x.shape[axis] // 2
    return cut(x, axis, 0, middle), cut(x, axis, middle, None)


def einsum(equation: str, *operands: Operand) -> Node:
    """Einstein summation, as one matrix product for each operand after the first."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    xs, terms = [as_node(each) for each in operands], given.split(",")
    expect(len(terms) == len(xs), f"the equation {equation!r} is not for {len(xs)} inputs")
    spare = [
        x.ndim - len(term) + 3 if "..." in term else 0 for x, term in zip(xs, terms, strict=True)
    ]
    digits = "".join(map(str, range(max(spare))))  # these stand for the axes of an ellipsis
    terms = [
        term.replace("...", digits[len(digits) - n :]) for term, n in zip(terms, spare, strict=True)
    ]
    once = sorted(letter for letter in given if letter.isalpha() and given.count(letter) == 1)
    wanted = wanted.replace("...", digits) if arrow else digits + "".join(once)
    fits = all(len(term) == x.ndim for x, term in zip(xs, terms, strict=True))
    fits &= len(set(wanted) & set("".join(terms))) == len(wanted)
    expect(fits, f"the equation {equation!r} does not fit {[x.shape for x in xs]}")
    if any(len(set(term)) < len(term) for term in terms):
        raise Unsupported("diagonals are not supported")

    def arranged(x: Node, term: str, letters: str) -> Node:
        """With these axes in this order, and summed over its others."""
        x = reduce("sum", x, [axis for axis, each in enumerate(term) if each not in letters], False)
        return transpose(x, map([each for each in term if each in letters].index, letters))

    x, term = xs[0], terms[0]
    for index, (y, other) in enumerate(zip(xs[1:], terms[1:], strict=True), 2):
        needed = wanted + "".join(terms[index:])
        batch = "".join(each for each in term if each in other and each in needed)
        summed = "".join(each for each in term if each in other and each not in needed)
        rows = "".join(each for each in term if each not in other and each in needed)
        columns = "".join(each for each in other if each not in term and each in needed)
        a = arranged(x, term, batch + rows + summed)
        b = arranged(y, other, batch + summed + columns)
        n = len(batch)
        heights, widths = a.shape[n : n + len(rows)], b.shape[n + len(summed) :]
        a = reshape(a, (*a.shape[:n], math.prod(heights), -1))
        x = matmul(a, reshape(b, (*b.shape[:n], -1, math.prod(widths))))
        x, term = reshape(x, (*x.shape[:n], *heights, *widths)), batch + rows + columns
    return arranged(x, term, wanted)


def additive_mask(allowed: Operand) -> Operand:
    if isinstance(allowed, Node):
        return where(allowed, 0.0, -np.inf)
    return np.where(allowed, 0, -np.inf)


def attention(
    q: Node, k: Node, v: Node, mask: Operand | None, scale: float | None = None, cap: float = 0.0
) -> Node:
    """Scaled dot-product attention over the last two axes, with an additive mask."""
    expect(q.size, "it has no queries")
    scores = affine(matmul(q, swap_last(k)), q.shape[-1] ** -0.5 if scale is None else scale)
    if cap:
        scores = scaled_tanh(scores, cap, 1 / cap)
    return matmul(softmax(scores if mask is None else add(scores, mask), [-1]), v)
