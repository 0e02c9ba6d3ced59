"""What fp16 makes of a model's constants."""

import numpy as np
from numpy.typing import ArrayLike

FILL_LEVEL = 1e8
"""A constant this large is no quantity. It fills what a mask hides, and stands for infinity."""
ENGINE_INFINITY = 65536.0
"""What the engine computes with when it reads an infinity."""
SMALLEST_NORMAL = 2.0**-14
FP32_MAX = float(np.finfo(np.float32).max)
FAR_MEAN = 8
"""A mean of more deviations than this loses the deviations' digits when it is rounded."""


def rounded(values: ArrayLike) -> np.ndarray:
    """To the nearest fp16 value, which beyond its range is an infinity."""
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float64).astype(np.float16).astype(np.float64)


def is_exact(values: ArrayLike) -> np.ndarray:
    """Whether fp16 holds each value, but for what computing it in float64 may have added."""
    return np.isclose(rounded(values), values, rtol=1e-12, atol=0)


def is_round(*arrays: np.ndarray) -> bool:
    """Whether all are such numbers as 3 or 0.25, with which a model may count on exact results."""
    return all((np.rint(16 * values) == 16 * values).all() for values in arrays)
