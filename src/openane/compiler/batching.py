"""Whether a free first axis is a batch, which can run item by item, or is computed along."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from openane.compiler.frontends import read_model
from openane.compiler.frontends.input_shapes import InputSizes, Shapes
from openane.compiler.frontends.part import Part
from openane.compiler.frontends.sources import Source
from openane.compiler.ir.evaluate import evaluate
from openane.compiler.ir.graph import Graph, Model, Node
from openane.compiler.ir.operations import Quantize
from openane.compiler.ir.rewriting import rewrite
from openane.compiler.samples import random_sample
from openane.isa.errors import InputError

_TOLERANCE = 1e-3


def read_for_samples(
    path: Source, shapes: Shapes | None, samples: Mapping[str, np.ndarray], part: Part
) -> Model:
    """The model for one item if its free first axes are a batch, or else for the samples' sizes."""

    def attempt(batch: int | None) -> Model | None:
        with suppress(InputError):  # many a model declares a free batch, and only works with 1
            return read_model(path, InputSizes(shapes, samples, batch, part))
        return None

    sizes = InputSizes(shapes, samples, part=part)
    try:
        single = read_model(path, sizes)
    except InputError:
        if max(sizes.batched.values(), default=1) == 1:
            raise
        return read_model(path, InputSizes(shapes, samples, None, part))
    sizes.batched = {x: n for x, n in sizes.batched.items() if x in single.graph.named_inputs}
    if not sizes.batched:
        return single
    counts, pair = set(sizes.batched.values()), attempt(2)
    mixes = pair is not None and not _is_batch(single, pair, sizes.batched)
    if counts == {1}:  # no sample has several items
        notes = {**single.notes, "not_batches": list(sizes.batched)}
        return replace(single, notes=notes) if mixes else single
    if mixes:
        return read_model(path, InputSizes(shapes, samples, None, part))
    whole = pair if counts == {2} else attempt(None)
    if whole is None:
        return single
    is_batch = pair and len(counts) == 1 and _grows(single, whole, sizes.batched, max(counts))
    return single if is_batch else whole


def _grows(single: Model, several: Model, batched: Collection[str], count: int) -> bool:
    """Whether every tensor that depends on the batch has room for just so many items."""
    graph = several.graph
    dependent = {node for name, node in graph.named_inputs.items() if name in batched}
    for node in graph.nodes():
        if dependent.intersection(node.inputs):
            dependent.add(node)
    before, after = _tensors(single.graph), _tensors(graph)
    pairs = ((before[name], node) for name, node in after.items() if name in before)
    return all(new.size == old.size * (count if new in dependent else 1) for old, new in pairs)


def _tensors(graph: Graph) -> dict[str, Node]:
    inner = {node.tensor: node for node in graph.nodes() if node.tensor}
    return {**inner, **graph.named_inputs, **graph.outputs}


def _is_batch(single: Model, pair: Model, batched: Collection[str]) -> bool:
    """Whether two random items give together what they give apart."""
    if not _grows(single, pair, batched, 2):
        return False
    rng = np.random.default_rng(0)
    both = random_sample(pair, lambda shape: rng.uniform(0.1, 1, shape))
    together = _outputs(pair.graph, both)
    for item in range(2):
        own = {name: x[item] if name in batched else x for name, x in both.items()}
        for name, wanted in _outputs(single.graph, own).items():
            got = together[name].reshape(-1, wanted.size)
            if np.linalg.norm(got[item % len(got)] - wanted) > _TOLERANCE * np.linalg.norm(wanted):
                return False
    return True


def _outputs(graph: Graph, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Without quantising, which would turn the last bit of a sum into a whole step."""
    graph = rewrite(graph, [lambda x, _: x.inputs[0] if isinstance(x.op, Quantize) else None])
    wanted = set(graph.outputs.values())
    values = {node: value for node, _, value in evaluate(graph, inputs) if node in wanted}
    return {
        name: np.nan_to_num(values[x].ravel(), posinf=0, neginf=0).astype(float)
        for name, x in graph.outputs.items()
    }
