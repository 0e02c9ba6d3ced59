"""Steps: work for one unit of the engine, on tensors that have strides but no address yet."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from openane.compiler.backend.layout import CHAIN, Layout
from openane.compiler.ir.constants import FILL_LEVEL, FP32_MAX
from openane.compiler.ir.curves import RELU, Curve
from openane.compiler.ir.operations import Conv
from openane.isa.errors import InputError
from openane.isa.tables import FP16_MAX
from openane.isa.task import Nonlinear, OpMode, Task, TaskType

COPY = Task(task_type=TaskType.UNARY)


@dataclass(frozen=True)
class Step:
    """`task` has every field but the sizes, the addresses and the streams.

    A step for the cores may be chained to a planar `partner`. That one's layouts have the shape of
    the chained tensor: this step's source if the partner comes first, or else its result.
    """

    layer: str
    task: Task
    sources: tuple[Layout, ...]
    result: Layout
    curve: Curve | None = None
    partner: "Elementwise | None" = field(default=None, kw_only=True)

    @property
    def parts(self) -> tuple["Step", ...]:
        """It and any partner, in the order of their tasks."""
        if self.partner is None:
            return (self,)
        return (self, self.partner) if self.result.storage is CHAIN else (self.partner, self)

    @property
    def read(self) -> list[Layout]:
        return [x for part in self.parts for x in part.sources if x.storage is not CHAIN]

    @property
    def written(self) -> Layout:
        return self.parts[-1].result

    @property
    def table(self) -> np.ndarray | None:
        return None if self.curve is None or self.curve is RELU else self.curve.record


@dataclass(frozen=True)
class Elementwise(Step):
    """A planar operation or a bypass. All layouts have one shape.

    A reduction's result has stride 0 along the reduced axes. Offset and gain takes those two as
    its second and third sources, with equal strides.
    """


@dataclass(frozen=True)
class Windowed(Step):
    """A convolution, pooling or conversion, on layouts of [item][group][channel][row][column].

    Its task has `cin` and `cout` already, because the layout of an int8 tensor counts halfwords.
    For the cores, a second source holds coefficients made at run time, as [core][stream].
    """

    conv: Conv | None = None


@dataclass(frozen=True)
class Fetch(Step):
    """A look-up, from [group][row][column] and [group][place][digit] to [group][place][column]."""


def fp16_values(values: Any, what: str) -> np.ndarray:
    """Infinities pass, as the engine has them, and a mask's fill becomes one. Others must fit."""
    array = np.where(np.abs(values) >= np.float64(FILL_LEVEL), np.copysign(np.inf, values), values)
    if np.isnan(array).any():
        raise InputError(f"{what} is not a number")
    if (peak := np.abs(array).max(initial=0, where=np.isfinite(array))) > FP16_MAX:
        raise InputError(f"{what} of {peak:g} is beyond fp16's range of {FP16_MAX:,.0f}")
    return array.astype(np.float16)


def fp16_bits(value: float, what: str) -> int:
    return int(fp16_values(value, what).view(np.uint16))


def fp32_bits(value: float) -> int:
    if not abs(value) <= FP32_MAX:
        raise InputError(f"a scale of {value:g} is not a finite float32")
    return int(np.float32(value).view(np.uint32))


def neural_task(mode: OpMode, curve: Curve | None, scale: float = 1.0, **fields: Any) -> Task:
    """A task for the cores whose result is `curve(scale * value)`."""
    nonlinear = (
        Nonlinear.NONE if not curve else Nonlinear.RELU if curve is RELU else Nonlinear.TABLE
    )
    post_scale = fp16_bits(scale * (curve.stretch if curve else 1), "a scale")
    fields.setdefault("unicast", int(mode != OpMode.CONVOLVE))
    return Task(op_mode=int(mode), nonlinear=int(nonlinear), post_scale=post_scale, **fields)
