"""With a rounding bug in one lane of the real RTL, a check of every task finds that lane."""

from itertools import count
from unittest import mock

import numpy as np
import pytest

import openane as package
from openane import Engine, Mismatch
from openane.hdl.neural import core
from openane.hdl.neural.mac_lane import MacLane
from openane.hdl.top_modules import verilog_of
from openane.sim import tools
from testbenches.stimulus.onnx_models import Network
from testbenches.tools.command_line import openane
from testbenches.tools.planted import with_bug
from testbenches.tools.random_programs import failures
from testbenches.tools.simulators import need
from testbenches.tools.substitute import CONFIG, library_of, substituted

pytestmark = pytest.mark.ci
LANE = 5
SHAPE = (1, 4, 6, 6)


@pytest.fixture(scope="module", autouse=True)
def planted():
    """In every core, that lane rounds its products down."""
    need(tools.VERILATOR, tools.COMPILER)
    careless = with_bug(MacLane, "(complemented + 1)", "complemented")
    careless.module_name, lanes = "careless_lane", count()

    def lane(**options):
        return (careless if next(lanes) == LANE else MacLane)(**options)

    with mock.patch.object(core, "MacLane", lane):
        verilog = verilog_of(CONFIG)
    with substituted(library_of(verilog)):
        yield


@pytest.fixture
def model(tmp_path):
    """A convolution and a global maximum, which hides every sum but the largest."""
    net, weights = Network(), np.random.default_rng(0).uniform(0.5, 1, (16, 4, 1, 1))
    sums = net.Conv(net.input(*SHAPE, name="x"), weights)
    return net.save(tmp_path / "model.onnx", net.GlobalMaxPool(sums))


@pytest.fixture
def x():
    """Sums so small that 2**-16 shows in them, but for the largest, whose products are exact."""
    values = np.random.default_rng(1).standard_normal(SHAPE) / 256
    values[..., 0, 0] = 1
    return values.astype(np.float16)


def test_the_api_names_the_task_and_the_lane(model, x):
    program = package.compile(model, config=CONFIG)
    with Engine("rtl", CONFIG) as engine, pytest.raises(Mismatch) as caught:
        engine.run(program, x, check=True)
    assert program.tasks[caught.value.task].convolves
    assert caught.value.lane == LANE and caught.value.core in range(CONFIG.cores)
    assert f"--trace-tasks {caught.value.task}" in str(caught.value)


def test_the_command_finds_what_the_outputs_hide(capsys, tmp_path, model, x):
    np.save(path := tmp_path / "x.npy", x)
    command = ["run", model, "--config", CONFIG.name, "--input", path]
    hidden = openane(capsys, *command, "--check-outputs")
    assert hidden.status == 0 and "inside the program were not compared" in hidden.out
    found = openane(capsys, *command, "--check")
    assert found.status == 1 and "agree" not in found.out
    assert f", lane {LANE}. To see it" in found.err


def test_the_random_programs_find_it():
    with Engine("rtl", CONFIG) as engine:
        assert f", lane {LANE}. " in next(failures(engine, range(40), shrinks=False))
