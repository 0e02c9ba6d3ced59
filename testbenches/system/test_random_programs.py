"""Random programs leave the same memory and counters on the RTL as on the golden model."""

from collections import defaultdict
from itertools import islice, product

import pytest

from openane import Engine
from openane.isa.coefficients import passes
from openane.isa.config import KIB, OPTIONS, Config
from openane.isa.extensions import EXTENSIONS, extensions_used
from openane.isa.rules import absent_option
from openane.isa.task import MAX_KERNEL_WIDTH, Nonlinear, OpMode, Place, Post, TaskType
from openane.isa.views import view_of
from testbenches.stimulus.choices import Choices, shrink
from testbenches.stimulus.program_generator import generate
from testbenches.tools.random_programs import QUICK_SEEDS, TESTED_CONFIGS, failures, fits

RUNS = list(product(TESTED_CONFIGS, (False, True)))
QUICK_RUNS = list(product(("m1", "medium", "small", "rich"), (False, True)))
QUICK, LONG = len(QUICK_SEEDS) // len(QUICK_RUNS), 320


def check(size, stalls, first, count):
    """So many programs from the seed `first` on, less the few that are too large."""
    config = TESTED_CONFIGS[size]
    tried = range(first, first + count * 4 // 3)
    seeds = list(islice((seed for seed in tried if fits(generate(seed, config), config)), count))
    assert len(seeds) == count
    with Engine("rtl", config, stall_seed=first if stalls else None) as engine:
        failure = next(failures(engine, seeds), None)
    assert failure is None, failure


@pytest.mark.parametrize(("size", "stalls"), QUICK_RUNS)
def test_a_sample_agrees(size, stalls):
    check(size, stalls, QUICK * QUICK_RUNS.index((size, stalls)), QUICK)


@pytest.mark.ci
@pytest.mark.parametrize("stalls", [False, True])
def test_a_sample_agrees_on_tiny(stalls):
    check("tiny", stalls, 40 * stalls, 20)


@pytest.mark.long
@pytest.mark.parametrize(("size", "stalls"), RUNS)
def test_five_thousand_agree(size, stalls):
    check(size, stalls, 1000 + 2 * LONG * RUNS.index((size, stalls)), LONG)


def test_the_quick_sample_reaches_every_kind_of_task():
    programs = [generate(seed).program for seed in QUICK_SEEDS]
    tasks = [task for program in programs for task in program.tasks]
    seen = defaultdict(set)
    for task in tasks:
        for name, value in vars(task).items():
            seen[task.is_neural, name].add(value)
    assert seen[False, "task_type"] == set(TaskType) - {TaskType.NEURAL}
    assert seen[False, "post"] == set(Post)
    assert seen[True, "op_mode"] == set(OpMode)
    assert seen[True, "nonlinear"] == set(Nonlinear)
    assert seen[True, "source1_place"] == seen[False, "source1_place"] == set(Place)
    assert seen[True, "active_ne"] == set(range(5))
    assert seen[True, "ocg"] == set(range(8))
    assert seen[True, "result_interleave"] >= {1, 2, 4, 8}
    assert max(seen[True, "kw"]) > MAX_KERNEL_WIDTH - 4 and max(seen[True, "kh"]) > 16
    for flag in ("sparse", "bias_mode", "scale_mode", "unicast", "neural_transpose", "tde"):
        assert seen[True, flag] == {0, 1}
    unused = {each.name for each in EXTENSIONS} - set().union(*map(extensions_used, programs))
    assert unused == {"source 2 without the DMA's enable"}  # `assemble` always sets it
    assert {task.palette_bits for task in tasks if task.convolves and task.palette} == {4, 8}
    assert any(task.is_neural and task.int8_mode and task.sparse for task in tasks)
    assert any(view_of(task, "result").interleave > 1 and not task.result_dma for task in tasks)
    assert any(task.convolves and len(list(passes(task))) > 2 for task in tasks)
    assert any(task.kernel_size[0] > 64 * KIB for task in tasks)


@pytest.mark.parametrize("option", OPTIONS)
def test_no_program_needs_an_option_that_its_size_lacks(option):
    config = Config(**{option: False})
    tasks = [task for seed in range(40) for task in generate(seed, config).program.tasks]
    assert not any(absent_option(task, config) for task in tasks)


def test_a_seed_always_gives_the_same_program():
    first, second = generate(7), generate(7)
    assert first.program == second.program != generate(8).program
    assert first.inputs["x"].tobytes() == second.inputs["x"].tobytes()


def test_shrinking_keeps_only_what_the_failure_needs():
    def fails(choices):
        return any(
            t.convolves and t.sx == 2 and t.cout > 2 for t in generate(choices).program.tasks
        )

    seed = next(seed for seed in range(100) if fails(Choices(seed)))
    [task] = generate(shrink(seed, fails)).program.tasks
    assert (task.sx, task.cout) == (2, 3)
    assert (task.groups, task.cin, task.hin, task.win, task.kw, task.kh) == (1,) * 6
