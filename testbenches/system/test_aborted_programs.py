"""An abort in the midst of any kind of task leaves nothing behind that spoils the next run."""

import numpy as np
import pytest

from openane import Engine
from openane.runtime.driver import Driver
from openane.timing.cycles import estimate_program
from testbenches.stimulus.choices import Choices
from testbenches.stimulus.program_generator import NEURAL_KINDS, PLANAR_KINDS, generate
from testbenches.tools.random_programs import difference

KINDS = NEURAL_KINDS + PLANAR_KINDS
ONE_STEP = {f"has step {n}": 0 for n in range(1, 4)}


@pytest.mark.ci
@pytest.mark.parametrize("kind", dict.fromkeys(KINDS), ids="small-{}".format)
def test_the_same_program_then_runs_right(kind):
    fixed = ONE_STEP | {"step 0: kind": KINDS.index(kind), "look-up: wanted": 1}
    rng, aborted = np.random.default_rng(0), 0
    with Engine("rtl", "small", stall_seed=0) as engine:
        for seed in range(4):
            case = generate(Choices(seed, fixed), engine.config)
            costs = [each.cycles for each in estimate_program(case.program, engine.config)]
            for end, cycles in zip(np.cumsum(costs), costs, strict=True):  # once in each task
                loaded = engine.load(case.program)
                loaded.write(case.program.inputs[0], case.inputs["x"])
                driver, moment = Driver(loaded.device), end - cycles * rng.uniform(0.2, 0.8)
                driver.submit(loaded.request, 0, 0, nid=1)
                for _ in range(int(moment)):
                    if driver.cycles() >= moment:
                        break
                driver.abort()
                aborted += driver.take_event().fault is not None
                assert difference(engine, case) is None, (seed, moment)
    assert aborted >= 4
