"""The manual and the examples say what the product does."""

import ast
import inspect
import json
import pkgutil
import re
import runpy
import shlex
import sys
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

import openane as package
from openane.hdl.emit.text import memories_of
from openane.isa.config import load_config
from openane.isa.extensions import EXTENSIONS
from openane.silicon.latencies import (
    FITTED,
    UNFITTED,
    UNREACHABLE,
    comparisons,
    linux_mean_errors,
    mean_errors,
)
from openane.sim.sources import verilog_file
from testbenches.stimulus.shared import ROOT
from testbenches.tools.command_line import openane, write_classifier, write_model

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def snippets(language):
    return re.findall(rf"```{language}\n(.*?)```", page("commands.md"), re.S)


def commands():
    """Every `openane` line of a shell example, but for those that need a board or a network."""
    texts = (each.read_text("utf-8") for each in PAGES if each.name != "tutorial.md")
    blocks = (re.findall(r"```sh\n(.*?)```", text, re.S) for text in texts)
    lines = (line for found in blocks for block in found for line in block.splitlines())
    found = {shlex.join(shlex.split(line, comments=True)) for line in lines}
    local = (line for line in found if not re.search("fpga|download|hf:", line))
    return sorted(line for line in local if line.startswith("openane "))


@pytest.mark.ci
@pytest.mark.parametrize("line", commands())
def test_a_command_works_as_written(capsys, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.ones((1, 2, 6, 6)))
    Image.new("RGB", (30, 20)).save("photo.jpg")
    write_classifier("classifier.onnx")
    (tmp_path / "mine.v").write_text(package.units.verilog("fetch-counter"))
    assert openane(capsys, "compile", write_model("model.onnx"), "-o", "program.hwx").status == 0
    words = shlex.split(line)
    done = openane(capsys, *words[1:])
    assert done.status == 0, done.err
    writers = ("-o", "--output", "--report", "--trace", "--plot")
    assert all((tmp_path / name).exists() for flag, name in pairwise(words) if flag in writers)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(
        r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", path.read_text("utf-8")
    ):
        text = (path.parent / (target or path.name)).read_text("utf-8", "replace")
        headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings)]


def test_the_register_page_is_current():
    render = runpy.run_path(str(ROOT / "docs" / "make_registers.py"))["render"]
    assert page("registers.md") == render(), "run python docs/make_registers.py"


def test_every_extension_is_listed():
    assert all(f"| {each.name} |" in page("extensions.md") for each in EXTENSIONS)


@pytest.mark.parametrize(
    "command", ["run", "inspect", "estimate", "compare", "audit", "sweep", "probe", "chips"]
)
def test_every_option_is_documented(capsys, command):
    usage = openane(capsys, command, "--help").out.partition("\n\n")[0]
    assert set(re.findall(r"--[\w-]+", usage)) <= set(re.findall(r"--[\w-]+", page("commands.md")))


@pytest.mark.parametrize(("command", "name"), [("generate", "verilog.md"), ("bench", "units.md")])
def test_so_are_those_of_the_commands_with_a_page_of_their_own(capsys, command, name):
    usage = openane(capsys, command, "--help").out.partition("\n\n")[0]
    assert set(re.findall(r"--[\w-]+", usage)) <= set(re.findall(r"--[\w-]+", page(name)))


def test_the_units_page_is_current(capsys):
    text = page("units.md")
    diagrams = runpy.run_path(str(ROOT / "docs" / "make_timing.py"))["diagrams"]()
    assert re.findall(r"```text\n(.*?)\n```", text, re.S) == diagrams, "see docs/make_timing.py"
    assert [name for name in package.units.__all__ if f"`{name}" not in text] == []
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1], {})
    assert capsys.readouterr().out.split() == ["inf", "32768.0", "True"]


@pytest.mark.ci
def test_the_table_of_memories_is_current():
    rows = re.findall(
        r"^\| `(openane_ram\w+)` \| (\d+) \| (\d+) \| (\d+) \|", page("verilog.md"), re.M
    )
    built = memories_of(verilog_file(load_config("m1"), None, print).read_text())
    assert rows and set(rows) <= {
        (x.module, *map(str, (x.depth, x.width, x.instances))) for x in built
    }


def test_every_public_name_is_documented():
    assert [name for name in package.__all__ if f"`{name}" not in page("commands.md")] == []


def users_code():
    """The syntax of every example, and of every snippet of Python in the manual."""
    texts = [file.read_text("utf-8") for file in (ROOT / "examples").rglob("*.py")]
    for each in PAGES:
        texts += re.findall(r"```python\n(.*?)```", each.read_text("utf-8"), re.S)
    return [node for text in texts for node in ast.walk(ast.parse(text))]


def test_the_stable_names_are_those_that_the_examples_and_the_snippets_use():
    used = set()
    for node in users_code():
        match node:
            case ast.ImportFrom(module=str(module)) if module.split(".")[0] == "openane":
                used |= {f"{module}.{each.name}" for each in node.names}
            case ast.Import():
                used |= {each.name for each in node.names if each.name.startswith("openane.")}
            case ast.Attribute(value=ast.Name(id="openane")):
                used.add(f"openane.{node.attr}")
    rows = re.findall(r"^\| `(openane\.[\w.]+)` \| (.*?) \|", page("commands.md"), re.M)
    listed = {
        f"{module}.{name}" for module, names in rows for name in re.findall(r"`(\w+)`", names)
    }
    assert used - {f"openane.{name}" for name in package.__all__} == listed
    assert all(pkgutil.resolve_name(name) is not None for name in listed)


@pytest.mark.parametrize(
    "name", ["compile", "estimate", "compare", "audit", "measure_accuracy", "Engine", "Runtime"]
)
def test_a_documented_signature_has_every_parameter(name):
    documented = re.search(rf"^\| `{name}\((.*?)\)`", page("commands.md"), re.M)[1]
    assert re.findall(r"\w+", documented) == list(
        inspect.signature(getattr(package, name)).parameters
    )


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


def test_the_errors_under_linux_are_current():
    assert all(f"| {error:.0%} |" in page("chips.md") for error in linux_mean_errors())


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("accumulator_cliff", "Finite from -32,768 to 32,752."),
        ("impulse_table", "Largest distance from a triangle: 0."),
        ("int4_table", "256 of 256 values get the curve's own level, from -7 to 7."),
        ("descriptor_fetch", "Words fetched for each task: 157, 126, 157."),
    ],
)
def test_an_experiment_repeats_its_finding(capsys, tmp_path, monkeypatch, name, finding):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert finding in capsys.readouterr().out.splitlines()
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
