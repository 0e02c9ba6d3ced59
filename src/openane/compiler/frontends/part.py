"""Which part of a model is compiled, and which of its inputs are constants."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from openane.compiler.ir.constants import FP32_MAX
from openane.isa.errors import InputError


@dataclass(frozen=True)
class Part:
    """The tensors that become `inputs` and `outputs`, and the inputs `fixed` to a number."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    fixed: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def checked(cls, inputs: object = None, outputs: object = None, fixed: object = None) -> "Part":
        numbers = {} if fixed is None else fixed
        if not isinstance(numbers, Mapping):
            raise InputError("fixed must map inputs to numbers, as in {'sr': 16000}")
        for name, value in numbers.items():
            is_number = isinstance(value, Real | np.bool_)
            if not (is_number and abs(np.asarray(value).item()) <= FP32_MAX):
                raise InputError(
                    f"input {name!r} must be fixed to one finite number, not {value!r}"
                )
        return cls(_names(inputs), _names(outputs), {x: float(y) for x, y in numbers.items()})


def _names(given: object) -> tuple[str, ...]:
    if given is None:
        return ()
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) and name for name in names):
        raise InputError(f"tensors are given by their names, not as {given!r}")
    return tuple(dict.fromkeys(map(str, names)))
