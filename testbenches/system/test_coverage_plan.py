"""The directed programs agree, and with the random ones they leave no hole in the coverage plan."""

import pytest

from openane import Engine
from openane.isa.rules import absent_option
from openane.isa.task import FIELDS
from openane.timing.cycles import estimate_task
from testbenches.stimulus.edge_programs import edge_programs
from testbenches.stimulus.path_programs import path_programs
from testbenches.tools.coverage_plan import (
    BY_A_FAULT,
    EXCLUDED,
    FAULT_ONLY,
    edge_hits,
    field_hits,
    sampled_programs,
)
from testbenches.tools.path_coverage import path_hits
from testbenches.tools.random_programs import TESTED_CONFIGS, difference, fits


def differences(cases, config, stall_seed=None):
    with Engine("rtl", config, stall_seed=stall_seed) as engine:
        return {name: found for name, case in cases.items() if (found := difference(engine, case))}


def runnable(cases, config):
    return {
        name: case
        for name, case in cases.items()
        if not any(absent_option(task, config) for task in case.program.tasks)
        if fits(case, config)
    }


@pytest.mark.parametrize("size", ["small", "m1"])
def test_the_directed_programs_agree(size):
    assert not differences(edge_programs(), size)


@pytest.mark.long
@pytest.mark.parametrize("size", ["tiny", "ulx3s-64"])
def test_so_do_those_that_a_compact_engine_takes(size):
    """Its serial arithmetic is another implementation, with edges of its own."""
    cases = runnable(every := edge_programs(), TESTED_CONFIGS[size])
    assert len(cases) > len(every) * 3 // 4
    assert not differences(cases, size)


@pytest.mark.parametrize(("size", "stall_seed"), [("rich", None), ("rich", 1), ("m1", None)])
def test_the_programs_for_the_fast_paths_agree(size, stall_seed):
    assert not differences(path_programs(), TESTED_CONFIGS[size], stall_seed)


@pytest.mark.ci
def test_so_do_the_shorter_ones_on_a_small_engine_without_those_paths():
    config = TESTED_CONFIGS["small"]
    cases = {
        name: case
        for name, case in runnable(path_programs(), config).items()
        if sum(estimate_task(task, config).cycles for task in case.program.tasks) < 60_000
    }
    assert len(cases) > 12
    assert not differences(cases, config)


@pytest.mark.parametrize("size", ["rich", "m1"])
def test_every_fast_path_is_taken(size):
    config = TESTED_CONFIGS[size]
    assert not holes(path_hits(sampled_programs().values(), config))
    assert len(holes(path_hits([], config))) > 30


def holes(hits):
    return {name for name, how in hits.items() if not how}


def test_every_field_is_hit():
    hits = field_hits(sampled_programs())
    assert not holes(hits)
    assert {name for name, how in hits.items() if how == BY_A_FAULT} == set(FAULT_ONLY)


def test_every_arithmetic_edge_is_hit():
    hits = edge_hits(sampled_programs().values())
    assert len(hits) > 50 and not holes(hits)


@pytest.mark.ci
def test_without_programs_only_the_listed_fields_pass():
    assert holes(field_hits({})) == FIELDS.keys() - {*EXCLUDED, *FAULT_ONLY}
    hits = edge_hits([])
    assert hits and holes(hits) == hits.keys()


@pytest.mark.ci
def test_a_program_hits_only_what_it_uses():
    case = edge_programs()["ends of the accumulator"]
    fields, edges = holes(field_hits({"one": case})), holes(edge_hits([case]))
    assert "post_scale" not in fields and {"sx", "kw", "sparse", "ocg"} <= fields
    assert "sum: too high by one unit" not in edges and "product: of a NaN" in edges
