"""Where a graph, as it is written, leaves fp16 or the range of the M1's accumulator."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from openane.analysis.accuracy import TOLERANCE
from openane.analysis.comparison import constants_of
from openane.compiler.ir.constants import FILL_LEVEL
from openane.compiler.ir.evaluate import computed, convolve, evaluate
from openane.compiler.ir.graph import Graph, Node
from openane.compiler.ir.operations import (
    Constant,
    Conv,
    Input,
    MatMul,
    Quantize,
    Reshape,
    Transpose,
    Window,
)

OVERFLOW, CONSTANT, SATURATION = "overflow", "constant", "saturation"
UNDERFLOW, FAINT_PRODUCTS = "underflow", "faint products"
ACCUMULATOR_LIMIT, ACCUMULATOR_STEP = 2.0**15, 2.0**-16
_FP16_LIMIT = 65520.0
"""The least value that rounds to infinity."""
_SMALLEST_NORMAL, _FP16_STEP = 2.0**-14, 2.0**-24
_FOLLOWED_SUMS = 256


@dataclass(frozen=True)
class Hazard:
    """`count` of `size` values are affected. `value` is their peak, or their relative error."""

    kind: str
    node: Node
    count: int
    size: int
    value: float


def hazards(graph: Graph, sample: Mapping[str, np.ndarray]) -> Iterator[Hazard]:
    """Every node gets its sources in float32, so that one hazard does not hide the next."""
    masked: set[Node] = set()
    sinking = _Sinking(graph)
    for node, sources, value in evaluate(graph, sample):
        own = [value] if isinstance(node.op, Input) else constants_of(node)
        may_be_filled = masked.intersection(node.inputs) or any(map(_has_fill, own))
        if may_be_filled and _has_fill(value):
            masked.add(node)
        with np.errstate(all="ignore"):
            found = [*sinking.follow(node, sources, value), *_in_constants(node)]
            if _is_stored(node):
                found += _in_tensor(node, value, node in masked)
            if _is_sum(node):
                found += _in_sums(node, sources)
        yield from found


class _Sinking:
    """Follows what tiny values lose. That matters once a reader, such as a log, magnifies it."""

    def __init__(self, graph: Graph) -> None:
        self._readers = Counter(source for node in graph.nodes() for source in node.inputs)
        self._spoilt: dict[Node, tuple[np.ndarray, Hazard]] = {}
        """Values with the loss, and where it began, with the relative error that it has led to."""

    def follow(self, node: Node, sources: list[np.ndarray], exact: np.ndarray) -> Iterator[Hazard]:
        spoilt = {x: self._spoilt[x] for x in node.inputs if x in self._spoilt}
        self._readers.subtract(node.inputs)
        for source in (each for each in spoilt if not self._readers[each]):
            del self._spoilt[source]
        value, causes = exact, []
        # Quantising would turn any loss into a whole step now and then, as all rounding does.
        if spoilt and not isinstance(node.op, Quantize):
            fed = (
                spoilt[x][0] if x in spoilt else y
                for x, y in zip(node.inputs, sources, strict=True)
            )
            value = computed(node.with_inputs(Node(Constant(x), (), x.shape) for x in fed))
            worst = max((cause for _, cause in spoilt.values()), key=_size_of)
            causes.append(replace(worst, value=_relative(value, exact)))
        is_faint = (value != 0) & (np.abs(value) < _SMALLEST_NORMAL)
        if (_is_stored(node) or _is_sum(node)) and is_faint.any():
            kind, step = (
                (FAINT_PRODUCTS, ACCUMULATOR_STEP) if _is_sum(node) else (UNDERFLOW, _FP16_STEP)
            )
            before, value = value, np.where(is_faint, np.rint(value / step) * step, value)
            causes.append(
                Hazard(kind, node, int(is_faint.sum()), value.size, _relative(value, before))
            )
        if causes and (error := _relative(value, exact)):
            cause = replace(max(causes, key=_size_of), value=error)
            if error > TOLERANCE:
                yield cause
            else:
                self._spoilt[node] = value, cause


def _size_of(hazard: Hazard) -> float:
    return hazard.value


def _is_stored(node: Node) -> bool:
    """Not a view, nor a step inside an operation, which another compiler may not take."""
    origin = node
    while isinstance(origin.op, Reshape | Transpose | Window):
        origin = origin.inputs[0]
    return not node.inputs or (bool(node.tensor) and origin.layer == node.layer)


def _is_sum(node: Node) -> bool:
    return isinstance(node.op, MatMul) or (isinstance(node.op, Conv) and node.op.is_learnt)


def _has_fill(values: np.ndarray) -> bool:
    return bool((np.abs(values) >= FILL_LEVEL).any())


def _beyond(kind: str, node: Node, sizes: np.ndarray, is_beyond: np.ndarray) -> Iterator[Hazard]:
    if count := int(np.count_nonzero(is_beyond)):
        peak = float(np.nan_to_num(sizes[is_beyond]).max())
        yield Hazard(kind, node, count, sizes.size, peak)


def _in_constants(node: Node) -> Iterator[Hazard]:
    if arrays := [np.abs(each).ravel() for each in constants_of(node)]:
        sizes = np.concatenate(arrays)
        yield from _beyond(CONSTANT, node, sizes, (sizes >= _FP16_LIMIT) & (sizes < FILL_LEVEL))


def _in_tensor(node: Node, value: np.ndarray, is_masked: bool) -> Iterator[Hazard]:
    if isinstance(node.op, Constant):  # `_in_constants` has it
        return
    sizes = np.abs(value)
    is_beyond = (sizes >= _FP16_LIMIT) & ((sizes < FILL_LEVEL) | (not is_masked))
    yield from _beyond(OVERFLOW, node, sizes, is_beyond)


def _relative(got: np.ndarray, wanted: np.ndarray) -> float:
    """At most 1, which a lost value or a new infinity gives."""
    counts = np.isfinite(wanted)
    got, wanted = got[counts].astype(float), wanted[counts].astype(float)
    error, signal = np.linalg.norm(got - wanted), np.linalg.norm(wanted)
    return float(error / signal) if error < signal else float(error != 0)


def _in_sums(node: Node, sources: list[np.ndarray]) -> Iterator[Hazard]:
    """The sums that could get furthest are followed term by term, and so are some at random."""
    sums, magnitudes = _sums(node, sources), _sums(node, sources, as_magnitudes=True)
    sizes, reach = np.abs(sums).ravel(), (magnitudes + np.abs(sums)).ravel() / 2
    doubtful = np.flatnonzero((reach >= ACCUMULATOR_LIMIT) & (sizes < ACCUMULATOR_LIMIT))
    doubtful = doubtful[np.argsort(-reach[doubtful])[:_FOLLOWED_SUMS]]
    if doubtful.size:
        sizes[doubtful] = np.abs(_terms(node, sources, doubtful, sums.shape).cumsum(1)).max(1)
    yield from _beyond(SATURATION, node, sizes, sizes >= ACCUMULATOR_LIMIT)

    picked = np.random.default_rng(0).permutation(sums.size)[:_FOLLOWED_SUMS]
    terms = _terms(node, sources, picked, sums.shape)
    steps = np.copysign(np.floor(np.abs(terms) / ACCUMULATOR_STEP + 0.5), terms)
    if (error := _relative(steps.sum(1) * ACCUMULATOR_STEP, terms.sum(1))) > TOLERANCE:
        lost = int(np.count_nonzero((steps == 0) & (terms != 0)))
        yield Hazard(FAINT_PRODUCTS, node, lost, terms.size, error)


def _sums(node: Node, sources: list[np.ndarray], *, as_magnitudes: bool = False) -> np.ndarray:
    take = np.abs if as_magnitudes else np.asarray
    if not isinstance(op := node.op, Conv):
        return np.asarray(take(sources[0]) @ take(sources[1]))
    items, _, rows, columns = node.shape
    shape = items, len(op.weights), rows // op.upsampling[0], columns // op.upsampling[1]
    sums = convolve(replace(op, weights=take(op.weights)), take(sources[0]), shape)
    return np.asarray(sums + take(op.bias)[:, None, None])


def _terms(
    node: Node, sources: list[np.ndarray], picked: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """A row for each picked sum: its bias, and its products in the order of the input channels."""
    if not isinstance(op := node.op, Conv):
        (group, row), column = np.divmod(picked // shape[2], shape[1]), picked % shape[2]
        return np.asarray(sources[0][group, row].astype(float) * sources[1][group, :, column])
    item, kernel, y, x = np.array(np.unravel_index(picked, shape))[..., None, None, None]
    padded = np.pad(sources[0], [(0, 0), (0, 0), *op.pads], "edge" if op.replicates else "constant")
    channel, ky, kx = np.indices(op.weights.shape[1:])
    channel = channel + kernel // (len(op.weights) // op.groups) * op.weights.shape[1]
    (sy, sx), (dy, dx) = op.strides, op.dilations
    seen = padded[item, channel, y * sy + ky * dy, x * sx + kx * dx].astype(float)
    products = (seen * op.weights[kernel.ravel()]).reshape(len(picked), -1)
    return np.column_stack([op.bias[kernel.ravel()], products])
