"""The hardware counters account for every cycle and every byte."""

from dataclasses import astuple, replace

import numpy as np
import pytest

from openane import Engine
from openane.isa.config import MEMORY_LATENCY
from openane.isa.layers import convolution_task, elementwise_task, one_task_program
from openane.isa.program import CONSTANTS_BAR, assemble
from openane.isa.task import TaskType
from openane.isa.views import padded_view, round_up, view_fields, view_of
from openane.runtime.inputs import random_inputs
from openane.timing.cycles import estimate_task
from testbenches.stimulus.program_generator import generate


@pytest.fixture(scope="module", params=["small", "m1"])
def engine(request):
    with Engine("rtl", request.param) as engine:
        yield engine


def count(engine, program):
    result = engine.run(program, random_inputs(program, 0))
    [counters] = result.counters
    _, _, cycles, *shares = astuple(counters)[:8]
    assert sum(shares) == cycles and 0 <= result.cycles - cycles <= 4
    assert counters.descriptor_bytes == round_up(4 * program.first_words, engine.config.bus_bytes)
    assert 0 <= counters.descriptor_stalls - MEMORY_LATENCY - program.first_words < 40
    assert counters.output_stalls >= MEMORY_LATENCY
    return counters


def test_a_linear_layer_waits_for_its_weights(engine):
    cores = engine.config.cores
    task = convolution_task((1, 64, 1, 1), 8 * cores, active_ne=cores.bit_length() - 1)
    counters = count(engine, one_task_program(task, weights=np.ones((task.cout, 64), "f2")))
    assert counters.compute_cycles == 64 < counters.kernel_stalls
    assert counters.kernel_bytes == 2 * 64 * task.cout
    assert counters.source_bytes == 64 * engine.config.bus_bytes
    assert counters.result_bytes == task.cout * engine.config.bus_bytes


def test_an_addition_waits_for_its_inputs(engine):
    counters = count(
        engine, one_task_program(elementwise_task((1, 3, 5, 32), task_type=TaskType.BINARY))
    )
    assert counters.compute_cycles == 480 // engine.config.result_width
    assert counters.kernel_stalls == counters.kernel_bytes == 0
    assert counters.input_stalls >= MEMORY_LATENCY
    assert (counters.source_bytes, counters.result_bytes) == (2 * 960, 960)


def test_a_small_engine_reads_a_beat_for_each_interleaved_element():
    """A read past the end of a row changes no result, but may leave the memory that is mapped."""
    program = one_task_program(elementwise_task((1, 4, 3, 5), task_type=TaskType.BINARY))
    tasks = [replace(program.tasks[0], source1_interleave=2)]  # which serves both sources
    with Engine("rtl", "small") as engine:
        counters = count(engine, assemble(tasks, inputs=program.inputs, outputs=program.outputs))
    assert counters.source_bytes == 2 * 60 * engine.config.bus_bytes


def test_a_kept_source_is_awaited_once(engine):
    program = one_task_program(elementwise_task(shape := (1, 8, 32, 32)))
    kept = view_fields(
        "source1", view_of(program.tasks[0], "source1"), keep=padded_view(None, shape)
    )
    tasks = [replace(program.tasks[0], **kept)]
    counters = count(engine, assemble(tasks, inputs=program.inputs, outputs=program.outputs))
    span = min(shape[-1], engine.config.tile_values)
    waits = 16384 // engine.config.bus_bytes - 8192 // span
    assert 0 <= counters.input_stalls - MEMORY_LATENCY - waits < 80
    assert counters.source_bytes == 16384


@pytest.mark.parametrize("size", ["tiny", "ulx3s-64"])
def test_counters_that_share_an_adder_miss_nothing(size):
    task = convolution_task((1, 64, 1, 3), 8, active_ne=0, ocg=3)
    one = one_task_program(task, weights=np.ones((8, 64), "f2"))
    constants = one.buffers[one.bars[CONSTANTS_BAR].buffer].data
    program = assemble(one.tasks * 5, inputs=one.inputs, outputs=one.outputs, constants=constants)
    with Engine("rtl", size, stall_seed=1) as engine:
        for _ in range(2):  # the second run must not inherit the end of the first
            result = engine.run(program, random_inputs(program, 0))
            for counters in result.counters:
                _, _, cycles, *shares = astuple(counters)[:8]
                assert sum(shares) == cycles
                assert (counters.compute_cycles, counters.kernel_bytes) == (3 * 64, 2 * 64 * 8)
                assert (counters.source_bytes, counters.result_bytes) == (4 * 3 * 64, 4 * 3 * 8)
            assert result.cycles - sum(each.cycles for each in result.counters) == 15
            words = sum(size for _, size, _ in program.descriptors)
            assert sum(each.descriptor_bytes for each in result.counters) == 4 * words


def test_the_lanes_take_the_steps_that_the_model_counts(engine):
    """A poor choice of tile changes no result, so only this shows it."""
    for case in (generate(seed, engine.config) for seed in range(80)):
        result = engine.run(case.program, case.inputs)
        for task, counters in zip(case.program.tasks, result.counters, strict=True):
            if task.is_neural and not (task.scale_mode or task.feeds_chain or task.reads_chain):
                assert counters.compute_cycles == estimate_task(task, engine.config).compute_cycles
