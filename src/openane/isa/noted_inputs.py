"""What a compiled program's notes say of its inputs. A file's notes may be of any form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from openane.isa.errors import InputError


def noted(notes: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """An entry that lists some inputs, or gives a value for each."""
    if isinstance(entry := notes.get(key), list):
        return dict.fromkeys(map(str, entry))
    return entry if isinstance(entry, dict) else {}


def optional_inputs(notes: Mapping[str, Any]) -> set[str]:
    """Those that are zeros if they are not given."""
    return {*noted(notes, "optional"), *noted(notes, "state")}


def integer_range(notes: Mapping[str, Any], name: str) -> tuple[int, int] | None:
    """The least and the most that an input of integers may hold, if the program limits them."""
    match noted(notes, "integers").get(name):
        case [int(low), int(high)]:
            return low, high
    return None


def completed(
    given: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], notes: Mapping[str, Any]
) -> dict[str, Any]:
    """With zeros for the optional inputs, and without those that were fixed when compiling."""
    fixed = {name: x for name, x in noted(notes, "fixed").items() if isinstance(x, int | float)}
    for name in fixed.keys() & given.keys():
        values, wanted = np.asarray(given[name]), fixed[name]
        if values.dtype.kind not in "biuf" or not values.size:
            raise InputError(f"input {name!r} must hold real numbers")
        if (others := values[values.astype(np.float32) != np.float32(wanted)]).size:
            raise InputError(
                f"input {name!r} is {others[0]:g}, but this program was compiled for {wanted:g}"
            )
    zeros = {name: np.zeros(x) for name, x in shapes.items() if name in optional_inputs(notes)}
    return zeros | {name: values for name, values in given.items() if name not in fixed}
