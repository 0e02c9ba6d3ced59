"""The manual and the examples say what the product does."""

import json
import re
import runpy
import sys

import pytest

import openane as package
from openane.isa.config import load_config
from openane.isa.extensions import EXTENSIONS
from openane.perf.latencies import FITTED, UNFITTED, UNREACHABLE, comparisons, mean_errors
from tests.command_line import openane, write_model
from tests.shared import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def snippets(language):
    return re.findall(rf"```{language}\n(.*?)```", page("commands.md"), re.S)


def test_the_register_page_is_current():
    render = runpy.run_path(str(ROOT / "docs" / "make_registers.py"))["render"]
    assert page("registers.md") == render(), "run python docs/make_registers.py"


def test_every_extension_is_listed():
    assert all(f"| {each.name} |" in page("extensions.md") for each in EXTENSIONS)


@pytest.mark.parametrize("command", ["run", "inspect", "estimate", "sweep", "probe", "chips"])
def test_every_option_is_documented(capsys, command):
    usage = openane(capsys, command, "--help").out.partition("\n\n")[0]
    assert set(re.findall(r"--[\w-]+", usage)) <= set(re.findall(r"--[\w-]+", page("commands.md")))


def test_every_public_name_is_documented():
    assert [name for name in package.__all__ if f"`{name}" not in page("commands.md")] == []


def test_the_snippets_work(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("model.onnx")
    for code in snippets("python"):
        exec(code, {})
    printed = capsys.readouterr().out
    assert "18." in printed and re.search(r"-0\.7[78]\d* +0\. +0\.7[78]", printed)
    (tmp_path / "size.toml").write_text(snippets("toml")[0])
    assert load_config("size.toml").total_lanes == 256
    (tmp_path / "cases.json").write_text(snippets("json")[0])
    done = openane(capsys, "probe", "cases.json", "--backend", "golden", "--json")
    assert json.loads(done.out)[0]["passed"]


@pytest.mark.parametrize("kind", [FITTED, UNFITTED, UNREACHABLE])
def test_the_chip_models_errors_are_current(kind):
    count, (ours, guides) = sum(row.kind == kind for row in comparisons()), mean_errors(kind)
    assert f"| {kind} | {count} | {ours:.0%} | {guides:.0%} |" in page("chips.md")


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("accumulator_cliff", "Finite from -32,768 to 32,752."),
        ("impulse_table", "Largest distance from a triangle: 0."),
        ("int4_table", "256 of 256 counts get the curve's own level, from -7 to 7."),
        ("descriptor_fetch", "Words fetched for each task: 157, 126, 157."),
    ],
)
def test_an_experiment_repeats_its_finding(capsys, tmp_path, monkeypatch, name, finding):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert finding in capsys.readouterr().out.splitlines()
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
