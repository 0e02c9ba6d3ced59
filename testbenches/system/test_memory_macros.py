"""A macro may start with any contents, and give anything for the address that is being written."""

import re

import pytest

from openane.hdl.emit.text import memories_of
from testbenches.tools.power_up import noise, powered_up
from testbenches.tools.random_programs import TESTED_CONFIGS, failures, fitting_seeds

pytestmark = pytest.mark.long
READ = re.compile(r"(\w+) <= cells\[read_address\];")


def with_careless_macros(verilog):
    collides = "|write && write_address == read_address"
    changed, count = READ.subn(
        lambda x: f"{x[1]} <= {collides} ? {noise(1023)} : {x[0].split()[-1]}", verilog
    )
    assert count == sum(each.read == "synchronous" for each in memories_of(verilog))
    return changed


@pytest.mark.parametrize("size", ["tiny", "rich"])
def test_the_engine_works_with_the_least_that_a_macro_promises(tmp_path, size):
    config = TESTED_CONFIGS[size]
    [engine] = powered_up(tmp_path, config, [1], with_careless_macros)
    with engine:
        failure = next(failures(engine, fitting_seeds(range(100), config), shrinks=False), None)
    assert failure is None, failure
