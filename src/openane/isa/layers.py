"""Single tasks written by hand, for probes, experiments and benchmarks."""

from dataclasses import replace
from typing import Any

import numpy as np

from openane.isa.coefficients import pack_streams, place_streams
from openane.isa.descriptions import describe as describe  # released under this module's name
from openane.isa.program import FIRST_TENSOR_BAR, Program, Tensor, assemble
from openane.isa.task import Element, OpMode, Task, TaskType
from openane.isa.views import Operand, Shape, View, operands, padded_view, stored_shape, view_fields

_TENSOR_NAMES: dict[Operand, str] = {"source1": "x", "source2": "b", "result": "y"}


def elementwise_task(shape: Shape, **fields: Any) -> Task:
    """A task whose input and output have the same shape. Unless told otherwise, a bypass."""
    groups, channels, rows, columns = shape
    sizes: dict[str, Any] = {"cin": channels, "cout": channels, "hin": rows, "hout": rows}
    if fields.get("task_type", TaskType.NEURAL) == TaskType.NEURAL:
        sizes |= {"op_mode": int(OpMode.BYPASS), "unicast": 1}
    return replace(Task(groups=groups, win=columns, wout=columns, **sizes), **fields)


def convolution_task(shape: Shape, cout: int, kernel: int = 1, pad: int = 0, **fields: Any) -> Task:
    """A square kernel at stride 1 over an input of `shape`, spread over all 16 cores."""
    groups, cin, hin, win = shape
    hout, wout = (size + 2 * pad - kernel + 1 for size in (hin, win))
    task = Task(groups=groups, cin=cin, hin=hin, win=win, cout=cout, hout=hout, wout=wout)
    task = replace(task, kw=kernel, kh=kernel, px=pad, py=pad, active_ne=4, ocg=3)
    return replace(task, **fields)


def copy_task(source: View, result: View, shape: Shape, element: int = Element.FP16) -> Task:
    views = view_fields("source1", source) | view_fields("result", result)
    return elementwise_task(shape, source1_type=int(element), result_type=int(element), **views)


def one_task_program(task: Task, **coefficients: np.ndarray | None) -> Program:
    """A program from input `x`, and `b` for a second source, to output `y`, in Apple's layout.

    `coefficients` are those of `pack_streams`. An int8 tensor is given as its halfwords.
    """
    tensors, constants = [], bytearray()
    for bar, operand in enumerate(operands(task), FIRST_TENSOR_BAR):
        shape = stored_shape(task, operand)
        dtype = "uint8" if getattr(task, f"{operand}_type") == Element.BYTE else "float16"
        tensors.append(Tensor.padded(_TENSOR_NAMES[operand], bar, shape, dtype))
        view = padded_view(bar, shape, width=tensors[-1].width)
        fields: dict[str, Any] = view_fields(operand, view)
        task = replace(task, **fields)
    if task.is_neural:
        task = place_streams(task, pack_streams(task, **coefficients), constants)
    return assemble([task], inputs=tensors[:-1], outputs=tensors[-1:], constants=constants)
