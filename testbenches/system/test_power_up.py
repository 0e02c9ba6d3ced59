"""Nothing relies on an initial value: the engine works from any state once it has been reset."""

import re

import pytest

from openane.isa.config import CONFIGS
from openane.isa.registers import COUNTERS, TM, Extra, reset_values
from testbenches.tools.power_up import powered_up
from testbenches.tools.random_programs import TESTED_CONFIGS, failures, fitting_seeds
from testbenches.tools.simulators import cases

REGISTERS = range(TM.ADDR, Extra.LOG_RECORD + 4 * len(COUNTERS), 4)


def nonzero_registers(engine):
    return {each: value for each in REGISTERS if (value := engine.device.read_register(each))}


def nonzero_reset_values(config):
    return {register: value for register, value in reset_values(config).items() if value}


@pytest.mark.parametrize(
    "size", cases(["tiny", "small", "rich", "ulx3s-64"], long=["small", "rich"])
)
def test_it_starts_from_any_state(tmp_path, size):
    config = TESTED_CONFIGS[size]
    seeds = fitting_seeds(range(1, 25 if size == "tiny" else 100), config)
    for seed, engine in zip(seeds, powered_up(tmp_path, config, seeds), strict=True):
        with engine:
            assert nonzero_registers(engine) == nonzero_reset_values(config)
            assert next(failures(engine, [seed], shrinks=False), None) is None


@pytest.mark.long
def test_a_register_without_its_reset_is_noticed(tmp_path):
    def careless(verilog):
        spoilt, count = re.subn(r"\birq_mask <= 1'b0;", "irq_mask <= irq_mask;", verilog)
        assert count
        return spoilt

    config = CONFIGS["tiny"]
    found = map(nonzero_registers, powered_up(tmp_path, config, range(1, 17), careless))
    assert {each.get(Extra.IRQ_MASK, 0) for each in found} == {0, 1}
