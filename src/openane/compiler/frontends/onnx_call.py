"""An ONNX node as the function that translates it sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from openane.compiler.errors import expect
from openane.compiler.ir.graph import Node
from openane.compiler.ir.operations import Pair
from openane.compiler.ops.shaping import as_node, known, scalar


@dataclass(frozen=True)
class Call:
    """One node. A source is a `Node`, a constant array, or None where it is left out."""

    sources: list[Any]
    whole: list[np.dtype | None]
    """Each source's type, if it holds integers or truth values."""
    attributes: dict[str, Any]
    opset: int
    outputs: int

    @property
    def x(self) -> Node:
        return as_node(self.sources[0])

    def __getitem__(self, index: int) -> Any:
        return self.sources[index] if index < len(self.sources) else None

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def choice(self, name: str, *allowed: Any) -> Any:
        """An attribute that has one of a few values, of which the first is its default."""
        value = self.get(name, allowed[0])
        expect(value in allowed, f"its attribute '{name}' cannot be {value!r}")
        return value

    def setting(self, index: int, name: str, default: Any = None) -> Any:
        """A list that older operator sets have as an attribute, and newer as an input."""
        if self[index] is None:
            return self.get(name, default)
        values = known(self[index], f"its input '{name}'")
        expect(values.ndim <= 1, f"its input '{name}' must be a list, not of shape {values.shape}")
        return values.ravel().tolist()

    def number(self, index: int, name: str, default: float) -> float:
        """As `setting`, for one number."""
        if self[index] is None:
            return float(self.get(name, default))
        return scalar(known(self[index], f"its input '{name}'"), f"its input '{name}'")


Operation = Callable[[Call], Any]


def pad_pairs(pads: list[int]) -> list[Pair]:
    expect(len(pads) % 2 == 0, f"the padding {pads} needs two widths for each axis")
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))
