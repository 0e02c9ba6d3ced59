"""Rounding a model's weights to a compressed form, at the user's wish."""

from dataclasses import replace

import numpy as np

from openane.compiler.ir.coding import Coding
from openane.compiler.ir.graph import Graph, Node
from openane.compiler.ir.operations import Conv
from openane.isa.task import CORES

_FEWEST_WEIGHTS = 2048
"""Smaller layers save next to nothing, and a first layer is the one that suffers most."""
_BLOCK = 32
_LLOYD_STEPS, _LLOYD_SAMPLES = 60, 1 << 18
_LARGEST_BIAS = 2.0**12
"""A channel's scale is raised until its bias is no more than so many times its largest weight."""


def compress(graph: Graph, form: str) -> tuple[Graph, dict[str, object]]:
    """The new graph, and the root-mean-square error of its weights over that of the old ones."""
    ops: dict[Node, Conv] = {}
    errors, total = [(0.0, 0.0, "")], 0.0
    for node in graph.nodes():
        if isinstance(op := node.op, Conv) and op.is_learnt:
            ops[node] = _compressed(op, form)
            signal, error = _energy(op.weights), _energy(ops[node].weights - op.weights)
            errors.append((error / (signal or 1), error, node.layer))
            total += signal
    worst, _, layer = max(errors)
    report: dict[str, object] = {"error": (sum(each[1] for each in errors) / (total or 1)) ** 0.5}
    if worst:
        report |= {"worst_error": worst**0.5, "worst_layer": layer}
    return graph.with_ops(ops), report


def _energy(weights: np.ndarray) -> float:
    return float(np.einsum("i,i", weights.ravel(), weights.ravel(), dtype=np.float64))


def _compressed(op: Conv, form: str) -> Conv:
    weights = op.weights
    if form == "fp16":
        return replace(op, coding=None)
    if form == "sparse":  # a mask costs one bit for each weight
        saves = 16 * np.count_nonzero(weights) < 15 * weights.size
        return replace(op, coding=Coding("sparse") if saves else None)
    entries = {"palette4": 16, "palette8": 256}.get(form, 0)
    kind = "palette" if entries else form
    if op.coding and op.coding.form == kind and len(op.coding.palette) <= entries:
        return op
    # Every core's stream has its own copy of a palette.
    if weights.size < max(_FEWEST_WEIGHTS, 4 * entries * min(CORES, len(weights))):
        return op
    blocks = weights.shape[1] // _BLOCK if form == "blockwise" else 1
    blocks = blocks if blocks and not weights.shape[1] % _BLOCK else 1
    rows = weights.reshape(len(weights), blocks, -1)
    least = np.abs(op.bias)[:, None] / _LARGEST_BIAS
    if entries:
        spread = np.sqrt(np.mean(np.square(rows), axis=2, dtype=np.float64))
        coding = Coding("palette", _in_11_bits(np.maximum(spread, least)))
        coding = replace(coding, palette=_palette(_unscaled(rows, coding), entries))
    else:
        peaks = np.maximum(np.abs(rows).max(axis=2), least * (blocks == 1))
        coding = Coding("blockwise" if blocks > 1 else "int8", _in_11_bits(peaks / 127))
    rounded = coding.levels.astype(np.float32)[coding.nearest(_unscaled(rows, coding))]
    rounded *= coding.live_scales.astype(np.float32)[..., None]
    return replace(op, weights=rounded.reshape(weights.shape), coding=coding)


def _unscaled(rows: np.ndarray, coding: Coding) -> np.ndarray:
    return np.asarray(rows / coding.live_scales.astype(np.float32)[..., None])


def _in_11_bits(values: np.ndarray) -> np.ndarray:
    """With fp16's precision, so that storing them adds no error of its own."""
    fraction, exponent = np.frexp(values.astype(np.float64))
    return np.asarray(np.ldexp(fraction.astype(np.float16).astype(np.float64), exponent))


def _palette(values: np.ndarray, entries: int) -> np.ndarray:
    """Lloyd's algorithm. In one dimension, each entry's values are a slice of the sorted ones."""
    ordered = np.sort(values, axis=None)
    step = -(-len(ordered) // _LLOYD_SAMPLES)
    sample = ordered[step // 2 :: step].astype(np.float64)
    if len(palette := np.unique(sample)) > entries:
        # The best entries lie about as densely as the cube root of the values' density.
        counts, edges = np.histogram(sample, 8 * entries)
        share = np.cumsum(np.append(0, np.cbrt(counts)))
        palette = np.interp((np.arange(entries) + 0.5) / entries, share / share[-1], edges)
        sums = np.cumsum(np.append(0, sample))
        for _ in range(_LLOYD_STEPS):
            cuts = np.searchsorted(sample, [-np.inf, *(palette[1:] + palette[:-1]) / 2, np.inf])
            sizes = np.diff(cuts)
            palette = np.where(sizes, np.diff(sums[cuts]) / np.maximum(sizes, 1), palette)
    return np.unique(_in_11_bits(palette))
