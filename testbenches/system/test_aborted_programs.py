"""An abort in the midst of any kind of task leaves nothing behind that spoils the next run."""

import numpy as np
import pytest

from openane import Engine
from openane.isa.config import CONFIGS
from openane.isa.layers import convolution_task, one_task_program
from openane.runtime.driver import Driver
from openane.runtime.inputs import random_inputs
from openane.timing.cycles import estimate_program
from testbenches.stimulus.choices import Choices
from testbenches.stimulus.program_generator import NEURAL_KINDS, PLANAR_KINDS, Case, generate
from testbenches.tools.random_programs import difference

KINDS = NEURAL_KINDS + PLANAR_KINDS
ONE_STEP = {f"has step {n}": 0 for n in range(1, 4)}
CONFIG = CONFIGS["small"]
pytestmark = pytest.mark.ci


def aborts_in(cases):
    """Abort once in each task of each program, and check the run after. Counts those in time."""
    rng, aborted = np.random.default_rng(0), 0
    with Engine("rtl", CONFIG, stall_seed=0) as engine:
        for number, case in enumerate(cases):
            costs = [each.cycles for each in estimate_program(case.program, CONFIG)]
            for end, cycles in zip(np.cumsum(costs), costs, strict=True):
                loaded = engine.load(case.program)
                loaded.write(case.program.inputs[0], case.inputs["x"])
                driver, moment = Driver(loaded.device), end - cycles * rng.uniform(0.2, 0.8)
                driver.submit(loaded.request, 0, 0, nid=1)
                for _ in range(int(moment)):
                    if driver.cycles() >= moment:
                        break
                driver.abort()
                aborted += driver.take_event().fault is not None
                assert difference(engine, case) is None, (number, moment)
    return aborted


@pytest.mark.parametrize("kind", dict.fromkeys(KINDS), ids="small-{}".format)
def test_the_same_program_then_runs_right(kind):
    fixed = ONE_STEP | {"step 0: kind": KINDS.index(kind), "look-up: wanted": 1}
    assert aborts_in(generate(Choices(seed, fixed), CONFIG) for seed in range(4)) >= 4


@pytest.mark.parametrize("channels", [3, 13], ids="small-{}".format)
def test_so_does_a_pass_in_which_one_core_has_fewer_channels(channels):
    task = convolution_task((1, 21, 6, 9), channels, 3, active_ne=1)  # padding would hide a tap
    weights = np.random.default_rng(0).standard_normal((channels, 21, 3, 3)).astype("f2")
    program = one_task_program(task, weights=weights)
    assert aborts_in([Case(program, random_inputs(program, 0))] * 4) == 4
