"""Look-ups: what they fetch, and what that costs."""

import numpy as np
import pytest

from openane import Config, Engine, InputError
from openane.isa.program import CONSTANTS_BAR, Tensor, assemble
from openane.isa.task import RADIX, Task, TaskType
from openane.isa.views import View, view_fields
from openane.timing.cycles import estimate_program
from testbenches.stimulus.choices import Choices
from testbenches.stimulus.program_generator import generate
from testbenches.tools.random_programs import TESTED_CONFIGS, difference

BACKENDS = ["golden", pytest.param("rtl", marks=pytest.mark.ci)]


def lookup(table, count):
    rows, width = table.shape
    fields = view_fields("source1", View(CONSTANTS_BAR, 0, channel=2 * width))
    fields |= view_fields("source2", View(4, 0, channel=4))
    fields |= view_fields("result", View(5, 0, channel=2 * width))
    task = Task(task_type=TaskType.LOOKUP, cin=rows, cout=count, win=width, wout=width, **fields)
    x, y = (
        Tensor(name, bar, (count, n), (count, n), (2 * n, 2))
        for name, bar, n in (("digits", 4, 2), ("rows", 5, width))
    )
    return assemble([task], inputs=[x], outputs=[y], constants=table.tobytes())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("place", [0, 1])
def test_a_digit_of_any_size_and_sign(backend, place):
    table = np.arange(1, 30_001, dtype=np.uint16).view(np.float16)[:, None]
    digits = np.full((1 << 16, 2), 4, np.float16)
    digits[:, place] = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    digits = digits[::13]
    with np.errstate(invalid="ignore"):
        numbers = np.trunc(digits.astype(float)) @ [RADIX, 1]
    exists = (np.abs(digits) < 4096).all(axis=1) & (numbers >= 0) & (numbers < len(table))
    with Engine(backend, "small") as engine:
        result = engine.run(lookup(table, len(digits)), digits)
    bits = result.outputs["rows"].view(np.uint16).ravel()
    np.testing.assert_array_equal(bits, np.where(exists, numbers + 1, 0x7C00))
    assert exists.any() and not exists.all() and not result.counters[0].infinite


@pytest.mark.ci
@pytest.mark.parametrize(("size", "width"), [("small", 68), ("rich", 64)])
def test_only_the_named_rows_are_read(size, width):
    table = np.random.default_rng(0).standard_normal((100_000, width)).astype(np.float16)
    tokens, config = np.linspace(0, 99_999, 50).astype(int), TESTED_CONFIGS[size]
    program = lookup(table, len(tokens))
    with Engine("rtl", config) as engine:
        result = engine.run(program, np.stack(np.divmod(tokens, RADIX), 1))
    np.testing.assert_array_equal(result.outputs["rows"], table[tokens])
    assert result.counters[0].source_bytes <= table[tokens].nbytes + len(tokens) * config.bus_bytes
    assert estimate_program(program, config)[0].cycles == pytest.approx(result.cycles, rel=0.1)


@pytest.mark.ci
@pytest.mark.parametrize("stall_seed", [None, 1])
@pytest.mark.parametrize("size", ["small", "rich"])
def test_random_lookups_agree(size, stall_seed):
    fixed = {"look-up: wanted": 1} | {f"has step {n}": 0 for n in range(1, 4)}
    with Engine("rtl", TESTED_CONFIGS[size], stall_seed=stall_seed) as engine:
        for seed in range(5000, 5012):
            case = generate(Choices(seed, fixed), engine.config)
            assert any(task.looks_up for task in case.program.tasks)
            assert difference(engine, case) is None, seed


def test_a_build_without_the_unit_refuses():
    engine = Engine("golden", Config(lookups=False))
    with engine, pytest.raises(InputError, match="needs the option lookups"):
        engine.load(lookup(np.zeros((4, 4), np.float16), 2))
