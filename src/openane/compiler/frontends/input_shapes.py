"""Choosing the inputs' shapes from the model, the user's options and the samples."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from openane.compiler.frontends.part import Part
from openane.compiler.ir.operations import Shape
from openane.formats.arrays import UNNAMED
from openane.isa.channels import refuse_channels_last
from openane.isa.errors import InputError

Shapes = Mapping[str, int | Sequence[int]]
Declared = Sequence[int | str | None] | None
"""An input's axes: each a size, a symbol or unknown. None if even their number is unknown."""


class InputSizes:
    """What the user has said about shapes, directly or through sample inputs.

    A free first axis gets the size `batch`, or for None that of the sample.
    """

    def __init__(
        self,
        shapes: Shapes | None = None,
        samples: Mapping[str, np.ndarray] | None = None,
        batch: int | None = 1,
        part: Part | None = None,
    ) -> None:
        if not isinstance(shapes or {}, Mapping):
            raise InputError("shapes must map names to sizes, as in {'image': (1, 3, 32, 32)}")
        self._given = {name: _sizes(name, sizes) for name, sizes in (shapes or {}).items()}
        self._samples, self._batch, self.part = samples or {}, batch, part or Part()
        self.batched: dict[str, int] = {}
        """Once resolved, the inputs with such an axis, and its size in each one's sample."""
        self.assumed: list[str] = []
        """Those of them whose sample, if there is one, lacks that axis."""

    def resolve(
        self, declared: Mapping[str, Declared], defaults: Mapping[str, Shape] | None = None
    ) -> dict[str, Shape | InputError]:
        """Each input's shape. `defaults` are the model's own choices for inputs with free axes.

        For a part of a model, which may not need them all, a shape may be the reason that it lacks.
        """
        inner = set(self.part.inputs) - declared.keys()
        given = {name: x for name, x in self._given.items() if name not in inner}
        samples = {name: x for name, x in self._samples.items() if name or not inner}
        free = [name for name, axes in declared.items() if not _is_fixed(axes)]
        if UNNAMED in given:
            if len(choices := free or list(declared)) != 1:
                raise InputError(f"say which input the shape is for: {', '.join(declared)}")
            given[choices[0]] = given.pop(UNNAMED)
        if UNNAMED in samples and len(declared) == 1:
            samples = dict.fromkeys(declared, samples[UNNAMED])
        symbols = _symbols(declared, given)
        shapes, fixed = dict[str, Shape | InputError](), set(symbols)
        for name, axes in declared.items():
            sample, default = samples.get(name), (defaults or {}).get(name)
            wanted = given.get(name, axes) or ()
            # With one colour and the sizes known, either order has the same values.
            if sample is not None and not (_is_fixed(wanted[-2:]) and sample.shape[-1:] == (1,)):
                refuse_channels_last(name, sample.shape, wanted)
            if default and (sample is None or sample.shape[-len(default) :] == default):
                shapes[name] = given.get(name, default)
                continue
            seen = None if sample is None else sample.shape
            first = axes[0] if axes and len(axes) > 1 else 0
            if name not in given and not isinstance(first, int) and first not in fixed:
                self._note_free_first_axis(name, axes, seen)
            batch = self._batch or self.batched.get(name, 1)
            try:
                shapes[name] = given.get(name) or _shape(name, axes, symbols, seen, batch)
            except InputError as error:
                if not (self.part.inputs or self.part.outputs):
                    raise
                shapes[name] = error
        return shapes

    def _note_free_first_axis(self, name: str, axes: Declared, sample: Shape | None) -> None:
        if sample and axes and len(sample) == len(axes):
            self.batched[name] = max(sample[0], 1)
        else:
            self.batched[name] = 1
            self.assumed.append(name)

    def of_cut(self, name: str, found: Shape | None) -> Shape:
        """The shape of a tensor that becomes an input. The model gives it the shape `found`."""
        sample = self._samples.get(name, self._samples.get(UNNAMED))
        shape = self._given.get(name, found)
        if shape is not None:
            return shape
        if sample is None:
            raise InputError(f"the shape of {name!r} is unknown; give it with --shape {name}=N,N")
        return sample.shape

    def only_value(self, name: str) -> float | None:
        """The one number that an input is in all the samples, if it is."""
        values = np.unique(self._samples.get(name, []))
        return float(values[0]) if len(values) == 1 and np.isfinite(values[0]) else None


def _sizes(name: str, sizes: Any) -> Shape:
    try:
        shape = tuple(map(operator.index, sizes if isinstance(sizes, Iterable) else [sizes]))
    except TypeError:
        shape = ()
    if min(shape, default=0) < 1:
        raise InputError(f"the shape of {name!r} must be positive whole numbers, not {sizes!r}")
    return shape


def _is_fixed(axes: Declared) -> bool:
    return axes is not None and all(isinstance(size, int) for size in axes)


def _describe(axes: Declared) -> str:
    return "unknown" if axes is None else f"({', '.join(str(size or '?') for size in axes)})"


def _symbols(declared: Mapping[str, Declared], given: Mapping[str, Shape]) -> dict[str, int]:
    """The symbolic sizes that the user has set, by their names or through an input's shape."""
    names = [x for axes in declared.values() for x in axes or () if isinstance(x, str)]
    symbols: dict[str, int] = {}
    for name, sizes in given.items():
        if name in declared:
            _bind(name, declared[name], sizes, symbols)
        elif name in names and len(sizes) == 1:
            _bind(name, [name], sizes, symbols)
        else:
            known = ", ".join(map(repr, dict.fromkeys([*declared, *names])))
            raise InputError(f"a shape is given for {name!r}, but the model has only {known}")
    return symbols


def _bind(name: str, axes: Declared, shape: Shape, symbols: dict[str, int]) -> None:
    if axes is None:
        return
    wanted = [
        symbols.setdefault(axis, size) if isinstance(axis, str) else axis or size
        for axis, size in zip(axes, shape, strict=False)
    ]
    if len(axes) != len(shape) or tuple(wanted) != shape:
        known = [symbols.get(axis, axis) if isinstance(axis, str) else axis for axis in axes]
        raise InputError(f"the shape {shape} does not fit {name!r}, which is {_describe(known)}")


def _shape(
    name: str, axes: Declared, symbols: dict[str, int], sample: Shape | None, batch: int
) -> Shape:
    if axes is None and sample is not None:
        return sample
    sizes = []
    for index, axis in enumerate(axes or ()):
        size = symbols.get(axis) if isinstance(axis, str) else axis
        from_end = len(axes or ()) - index
        if size is None and index == 0 and from_end > 1:
            size = batch
        elif size is None and sample is not None and from_end <= len(sample):
            size = sample[-from_end]
        if size is not None:
            sizes.append(symbols.setdefault(axis, size) if isinstance(axis, str) else size)
    if axes is None or len(sizes) < len(axes):
        example = ",".join(str(x) if isinstance(x, int) else "N" for x in axes or "??")
        raise InputError(
            f"input {name!r} has the unresolved shape {_describe(axes)}; "
            f"give it with --shape {name}={example}"
        )
    return tuple(sizes)
