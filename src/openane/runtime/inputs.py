"""Fitting the user's arrays to a program's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from openane.isa.channels import refuse_channels_last
from openane.isa.errors import InputError
from openane.isa.noted_inputs import completed, integer_range, noted, optional_inputs
from openane.isa.program import WIDE_INTEGERS, Program, Tensor

Inputs = Mapping[str, ArrayLike] | ArrayLike
"""Arrays by input name, or a bare array for a program with one input."""
INTEGER_RANGES = {"bool": (0, 1), "uint8": (0, 255), "int32": (-WIDE_INTEGERS, WIDE_INTEGERS)}


@dataclass(frozen=True)
class Batch:
    """Inputs of their tensors' types, with a leading axis of `size`, or 1 if all share one."""

    arrays: dict[str, np.ndarray]
    size: int | None
    """None if no input had a batch axis."""
    replaces_axis: bool = False
    """The items were stacked along the inputs' own first axis of 1, as in (N, 3, 224, 224)."""

    def __len__(self) -> int:
        return self.size or 1

    def item(self, index: int) -> dict[str, np.ndarray]:
        return {name: array[index % len(array)] for name, array in self.arrays.items()}

    def shape_output(self, stacked: np.ndarray) -> np.ndarray:
        """Give an output with one entry for each item the batch axis that the inputs had."""
        if self.size is None:
            return stacked[0, ...]
        return stacked[:, 0] if self.replaces_axis and stacked.shape[1:2] == (1,) else stacked


def make_batch(program: Program, inputs: Inputs) -> Batch:
    given = _by_name(program, inputs)
    arrays, sizes, replaces_axis = {}, {}, True
    for tensor in program.inputs:
        array = as_input(program, tensor, given[tensor.name], f"input {tensor.name!r}")
        refuse_channels_last(tensor.name, array.shape, tensor.shape)
        if _is_batch(array.shape, tensor):
            is_mixed = tensor.name in noted(program.notes, "not_batches")
            if array.shape[1:] != tensor.shape and is_mixed:
                sizes_text = ",".join(map(str, array.shape))
                raise InputError(
                    f"the model computes along the first axis of input {tensor.name!r}, so that is "
                    f"no batch: compile it with --shape {tensor.name}={sizes_text}"
                )
            sizes[tensor.name] = len(array)
            replaces_axis &= array.shape[1:] != tensor.shape
        arrays[tensor.name] = array.reshape(-1, *tensor.shape)
    if len(set(sizes.values())) > 1:
        listing = ", ".join(f"{name!r} has {size}" for name, size in sizes.items())
        raise InputError(f"the inputs have different batch sizes: {listing}")
    return Batch(arrays, max(sizes.values(), default=None), replaces_axis)


def random_inputs(program: Program, seed: int = 0) -> dict[str, np.ndarray]:
    """Standard normal values for fp16, uniform bytes and pixels, and 0 or 1 for integers."""
    rng = np.random.default_rng(seed)

    def draw(tensor: Tensor) -> np.ndarray:
        if tensor.name in noted(program.notes, "pictures"):
            return rng.integers(256, size=tensor.shape).astype(tensor.dtype)
        if tensor.name in noted(program.notes, "integers"):
            return rng.integers(2, size=tensor.shape).astype(tensor.dtype)
        if tensor.dtype == "float16":
            return rng.standard_normal(tensor.shape).astype("f2")
        _, most = INTEGER_RANGES[tensor.dtype]
        return rng.integers(most + 1, size=tensor.shape).astype(tensor.dtype)

    return {each.name: draw(each) for each in program.inputs}


def as_input(program: Program, tensor: Tensor, values: ArrayLike, what: str) -> np.ndarray:
    """`as_elements`, of values that the program must be able to take, such as its tokens."""
    if limits := integer_range(program.notes, tensor.name):
        as_fp16(values, what)  # refuses what is not numbers
        exact, (low, high) = np.asarray(values).astype(np.float64), limits
        if (misfits := ~((low <= exact) & (exact <= high))).any():
            raise InputError(
                f"{what} has the integer {exact[misfits].flat[0]:,.0f}, but "
                f"this program takes those from {low:,} to {high:,}, "
                "which its type, its indices and exact results allow"
            )
    return as_elements(tensor, values, what)


def as_elements(tensor: Tensor, values: ArrayLike, what: str) -> np.ndarray:
    """Rounded to fp16, or for a tensor of integers unchanged: those must fit exactly."""
    halves = as_fp16(values, what)
    if tensor.dtype == "float16":
        return halves
    exact, (least, most) = np.asarray(values).astype(np.float64), INTEGER_RANGES[tensor.dtype]
    if (misfits := exact != np.rint(exact).clip(least, most)).any():
        raise InputError(
            f"{what} is {tensor.dtype}, so holds whole numbers from {least:,} to {most:,}, "
            f"not {exact[misfits].flat[0]:g}"
        )
    return exact.astype(tensor.dtype)


def as_fp16(values: ArrayLike, what: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array: {error}") from None
    # Extension types such as bfloat16 have no standard kind, but they do cast safely.
    if array.dtype.kind not in "biuf" and not np.can_cast(array.dtype, np.float64):
        raise InputError(f"{what} must hold real numbers, not {array.dtype}")
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(np.float16, copy=False)


def _by_name(program: Program, inputs: Inputs) -> Mapping[str, ArrayLike]:
    names = [tensor.name for tensor in program.inputs]
    listing = ", ".join(f"{each.name!r} {each.shape}" for each in program.inputs) or "no inputs"
    if not isinstance(inputs, Mapping):
        needed = [name for name in names if name not in optional_inputs(program.notes)] or names
        if len(needed) != 1:
            raise InputError(f"give each input by name; the program has {listing}")
        inputs = {needed[0]: inputs}
    inputs = completed(inputs, {each.name: each.shape for each in program.inputs}, program.notes)
    if unknown := [name for name in inputs if name not in names]:
        raise InputError(f"there is no input {unknown[0]!r}; the program has {listing}")
    if missing := [name for name in names if name not in inputs]:
        raise InputError(f"input {missing[0]!r} is missing; the program has {listing}")
    return inputs


def _is_batch(shape: tuple[int, ...], tensor: Tensor) -> bool:
    if _fits(shape, tensor.shape):
        return False
    if shape and shape[0] and _fits(shape[1:], tensor.shape):
        return True
    raise InputError(
        f"input {tensor.name!r} has shape {shape}, but the program takes {tensor.shape}, "
        "or a batch of those along an extra first axis"
    )


def _fits(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether `shape` is `wanted`, perhaps with axes of 1 left out."""
    left = list(shape)
    for size in wanted:
        if left and left[0] == size:
            left.pop(0)
        elif size != 1:
            return False
    return not left
