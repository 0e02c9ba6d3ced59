"""The user's sample inputs, fitted to a graph."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from openane.compiler.ir.graph import Graph, Model
from openane.compiler.ir.operations import Shape
from openane.formats.arrays import UNNAMED
from openane.isa.errors import InputError
from openane.isa.noted_inputs import completed, optional_inputs

Samples = Sequence[Mapping[str, np.ndarray]]
"""For each run, an array of the right shape for each input."""


def by_name(samples: Mapping[str, ArrayLike] | ArrayLike | None) -> dict[str, np.ndarray]:
    if samples is None:
        return {}
    arrays = {}
    for name, values in samples.items() if isinstance(samples, Mapping) else [(UNNAMED, samples)]:
        try:
            arrays[name] = np.asarray(values)
            is_real = np.can_cast(arrays[name].dtype, np.longdouble)
        except (TypeError, ValueError):
            is_real = False
        if not is_real:
            raise InputError(f"{f'input {name!r}' if name else 'the input'} must hold real numbers")
    return arrays


def samples_for(model: Model, arrays: Mapping[str, np.ndarray]) -> Samples:
    """As the program will take them: without fixed inputs, and with zeros for those left out."""
    shapes = {name: node.shape for name, node in model.graph.named_inputs.items()}
    needed = [name for name in shapes if name not in optional_inputs(model.notes)]
    if list(arrays) == [UNNAMED] and len(needed) == 1:
        arrays = {needed[0]: arrays[UNNAMED]}
    return split_samples(model.graph, completed(arrays, shapes, model.notes) if arrays else {})


def split_samples(graph: Graph, arrays: Mapping[str, np.ndarray]) -> Samples:
    if not arrays:
        return []
    shapes = {name: node.shape for name, node in graph.named_inputs.items()}
    listing = ", ".join(f"{name!r} {shape}" for name, shape in shapes.items()) or "no inputs"
    if UNNAMED in arrays:
        if len(shapes) != 1 or len(arrays) != 1:
            raise InputError(f"give each input by name; the model has {listing}")
        arrays = dict.fromkeys(shapes, arrays[UNNAMED])
    if unknown := [name for name in arrays if name not in shapes]:
        raise InputError(f"there is no input {unknown[0]!r}; the model has {listing}")
    if missing := [name for name in shapes if name not in arrays]:
        raise InputError(f"input {missing[0]!r} is missing; the model has {listing}")
    batches = {name: _batch(name, arrays[name], shape) for name, shape in shapes.items()}
    if len(sizes := {len(batch) for batch in batches.values()} - {1}) > 1:
        raise InputError(f"the inputs have different batch sizes: {sorted(sizes)}")
    return [
        {name: batch[index % len(batch)] for name, batch in batches.items()}
        for index in range(max(sizes, default=1))
    ]


def _batch(name: str, array: np.ndarray, shape: Shape) -> np.ndarray:
    wanted = [size for size in shape if size != 1]
    given = [[size for size in sizes if size != 1] for sizes in (array.shape, array.shape[1:])]
    if wanted not in given or not array.size:
        raise InputError(
            f"input {name!r} has shape {array.shape}, but the model takes {shape}, "
            "or a batch of those along an extra first axis"
        )
    return array.reshape(-1, *shape)


def random_sample(model: Model, draw: Callable[[Shape], np.ndarray]) -> dict[str, np.ndarray]:
    """Inputs of integers and truth values get only 0 and 1."""
    values = {name: draw(node.shape) for name, node in model.graph.named_inputs.items()}
    return {
        name: (x > 0.5) * 1.0 if name in model.integer_inputs else x for name, x in values.items()
    }
