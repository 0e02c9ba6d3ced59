"""Roundings inside the planar engine that random values almost never reach."""

import numpy as np
import pytest

from openane import Engine
from openane.isa.layers import elementwise_task, one_task_program
from openane.isa.task import PlanarOp, TaskType

SHAPE = (1, 1, 4, 1024)
MINUS_ONE, LARGE = 0xBC00, 0x7000
FP32_JUST_OVER_ONE = 0x3F800001


@pytest.mark.parametrize("op", [PlanarOp.ADD, PlanarOp.SUM_SQUARED], ids="small-{.name}".format)
@pytest.mark.parametrize(
    "fields",
    [
        {"bias": MINUS_ONE, "scale": LARGE},
        {"scale": 0x3C01, "final_bias": MINUS_ONE},
        {"final_scale": FP32_JUST_OVER_ONE, "final_bias": MINUS_ONE},
        {"pre_scale": 0x3BFF, "scale": 0x3C01, "final_bias": MINUS_ONE},
    ],
)
def test_the_lowest_of_24_bits_agree(op, fields):
    """Sums a few units of 2**-24 from 1, from which 1 is then taken to show those units."""
    program = one_task_program(elementwise_task(SHAPE, task_type=TaskType.BINARY, op=op, **fields))
    x = np.broadcast_to(1 - np.array([0, 0, 2, 2])[:, None] * 2.0**-11, SHAPE)
    b = (np.arange(1024) * np.array([1, -1, 1, -1])[:, None] * 2.0**-24).reshape(SHAPE)
    with Engine("rtl", "small") as rtl, Engine("golden") as golden:
        got, wanted = (each.run(program, {"x": x, "b": b}).outputs["y"] for each in (rtl, golden))
    np.testing.assert_array_equal(got.view("u2"), wanted.view("u2"))
    assert len(np.unique(wanted)) > 100
