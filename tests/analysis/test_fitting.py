"""`sweep`'s area columns, its Pareto front and `--fits`."""

import csv
from dataclasses import replace

import pytest

from openane.analysis.fitting import FPGAS, as_toml, candidates, shortage
from openane.analysis.sweep import with_pareto_front
from openane.isa.config import CONFIGS, load_config
from openane.isa.layers import elementwise_task, one_task_program
from openane.isa.task import Element
from openane.timing.area import Area, estimate_area
from testbenches.tools.command_line import openane, refusal, write_model


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "m.onnx", shape=(1, 2, 18, 18))


def rows_of(done):
    assert done.status == 0, done.err
    return {row["size"]: row for row in csv.DictReader(done.out.splitlines())}


def test_the_front_has_what_nothing_with_the_same_memory_beats():
    points = [(9, 1, 1, 1), (5, 2, 1, 1), (5, 2, 1, 1), (5, 2, 2, 1), (6, 3, 1, 0), (7, 2, 1, 1)]
    rows = [dict(zip(("cycles", *Area._fields), each, strict=True)) for each in points]
    same, slow = [CONFIGS["tiny"]] * 6, replace(CONFIGS["tiny"], memory_latency=900)
    assert [x["pareto"] for x in with_pareto_front(rows, same)] == [1, 1, 1, 0, 1, 0]
    assert with_pareto_front(rows, [*same[1:], slow])[-1]["pareto"] == 1


def test_each_row_has_its_area(capsys, model):
    rows = rows_of(openane(capsys, "sweep", model, "--estimate", "--config", "tiny", "ulx3s"))
    for name in ("tiny", "ulx3s"):
        assert Area(*(int(rows[name][key]) for key in Area._fields)) == estimate_area(CONFIGS[name])
        assert rows[name]["pareto"] == "1"


@pytest.mark.parametrize(
    ("name", "device"),
    [("tiny", "ecp5-25f"), ("tiny", "artix7-35t"), ("ulx3s", "ecp5-85f"), ("ulx3s-64", "ecp5-85f")],
)
def test_a_named_configuration_is_a_candidate_for_its_fpga(name, device):
    assert CONFIGS[name] in candidates(FPGAS[device], 32)


@pytest.mark.parametrize("device", FPGAS)
def test_each_candidate_fits_and_can_be_written_down(tmp_path, device):
    found = candidates(FPGAS[device], 32)
    assert found
    for config in found:
        (tmp_path / "c.toml").write_text("\n".join(as_toml(config)))
        assert load_config(str(tmp_path / "c.toml")) == config
        assert shortage(config, FPGAS[device]) is None


def test_the_fastest_that_fits_is_named(capsys, model):
    done = openane(capsys, "sweep", model, "--fits", "ECP5-45F")
    rows = rows_of(done)
    best = min(rows.values(), key=lambda row: (int(row["cycles"]), int(row["luts"])))
    assert len(rows) > 2 and {row["method"] for row in rows.values()} == {"estimate"}
    assert f"fits the ecp5-45f is '{best['size']}', with {int(best['cycles']):,} cycles" in done.err


def test_what_does_not_fit_is_left_out_with_its_reason(capsys, model):
    sweep = ["sweep", model, "--estimate", "--fits", "ecp5-25f"]
    done = openane(capsys, *sweep, "--config", "tiny", "ulx3s")
    assert list(rows_of(done)) == ["tiny"] and "Left out: 'ulx3s' needs " in done.err
    assert "no configuration both fits" in refusal(capsys, *sweep, "--config", "m1")
    assert "try --bus-bits 32" in refusal(capsys, *sweep, "--bus-bits", "512")


def test_what_cannot_run_the_program_is_left_out_but_a_bad_file_is_just_an_error(capsys, tmp_path):
    task = elementwise_task((1, 1, 1, 2), source1_type=Element.BYTE)
    one_task_program(task).save(program := tmp_path / "bytes.hwx")
    (full := tmp_path / "full.toml").write_text("cores = 1\nlanes = 8\nl2_bytes = 4096")
    options = ["--estimate", "--fits", "artix7-200t", "--config", "tiny", full]
    done = openane(capsys, "sweep", program, *options)
    assert list(rows_of(done)) == ["full"]
    assert "Left out: 'tiny' cannot run it: task 0 needs the option int8" in done.err
    [line] = refusal(capsys, "sweep", tmp_path / "none.hwx", *options).splitlines()
    assert line.startswith("openane: cannot read")
