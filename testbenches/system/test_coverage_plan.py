"""The directed programs agree, and with the random ones they leave no hole in the coverage plan."""

import pytest

from openane import Engine
from openane.isa.rules import absent_option
from openane.isa.task import FIELDS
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


@pytest.mark.parametrize("size", ["small", "m1"])
def test_the_directed_programs_agree(size):
    with Engine("rtl", size) as engine:
        found = {name: difference(engine, case) for name, case in edge_programs().items()}
    assert not any(found.values()), found


@pytest.mark.long
@pytest.mark.parametrize("size", ["tiny", "ulx3s-64"])
def test_so_do_those_that_a_compact_engine_takes(size):
    """Its serial arithmetic is another implementation, with edges of its own."""
    config, every = TESTED_CONFIGS[size], edge_programs()
    cases = {
        name: case
        for name, case in every.items()
        if not any(absent_option(task, config) for task in case.program.tasks)
        if fits(case, config)
    }
    assert len(cases) > len(every) * 3 // 4
    with Engine("rtl", config) as engine:
        found = {name: difference(engine, case) for name, case in cases.items()}
    assert not any(found.values()), {name: each for name, each in found.items() if each}


@pytest.mark.parametrize(("size", "stall_seed"), [("rich", None), ("rich", 1), ("m1", None)])
def test_the_programs_for_the_fast_paths_agree(size, stall_seed):
    with Engine("rtl", TESTED_CONFIGS[size], stall_seed=stall_seed) as engine:
        found = {name: difference(engine, case) for name, case in path_programs().items()}
    assert not any(found.values()), found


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
