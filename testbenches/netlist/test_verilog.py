"""Verilator, Icarus and Yosys accept the generated Verilog as it is, whole or split."""

import csv
import re

import pytest

from openane.hdl.emit.text import DEEPEST_IN_REGISTERS, memories_of, modules_of
from openane.hdl.top_modules import UNITS, module_name
from openane.isa.config import CONFIGS
from openane.sim import tools
from openane.sim.sources import verilog_file
from testbenches.tools.command_line import openane, refusal
from testbenches.tools.simulators import cases, need

pytestmark = pytest.mark.ci


def generated(capsys, folder, *options):
    assert openane(capsys, "generate", "-o", folder, *options).status == 0
    return folder


def lint(folder, *arguments):
    [verilator] = need(tools.VERILATOR)
    tools.run([verilator.path, "--lint-only", "-Wall", *arguments], folder)


def text_of(size):
    return verilog_file(CONFIGS[size], None, print).read_text()


@pytest.mark.parametrize("name", cases([*CONFIGS, *UNITS], long=["ulx3s", "medium", "m1"]))
def test_tools_accept_it_without_a_warning(capsys, tmp_path, name):
    icarus, yosys = (each.path for each in need(tools.ICARUS, tools.YOSYS))
    option, top = ("--unit", module_name(name)) if name in UNITS else ("--config", "openane")
    folder = generated(capsys, tmp_path / "new folder", option, name)
    text = (folder / f"{top}.v").read_text()
    assert f"module {top}(" in text and "\\" not in text
    assert re.findall(r"lint_off (\w+)", text) == ["DECLFILENAME"]
    lint(folder, f"{top}.v")
    tools.run([icarus, "-g2005", "-s", top, "-o", "compiled", f"{top}.v"], folder)
    if name in UNITS:  # the proof of equivalence gives the engine to Yosys
        script = f"read_verilog {top}.v; hierarchy -check -top {top}; proc; opt_clean"
        tools.run(
            [yosys, "-q", "-p", f"{script}; check -assert; select -assert-none t:$dlatch"], folder
        )


def test_split_it_has_a_file_for_each_module_and_needs_no_waiver(capsys, tmp_path):
    folder = generated(capsys, tmp_path, "--config", "small", "--split")
    modules, listed = modules_of(text_of("small")), (folder / "openane.f").read_text().split()
    assert listed == [f"{name}.v" for name in modules] and len(listed) > 100
    for name, text in modules.items():
        assert (file := (folder / f"{name}.v").read_text()).endswith(
            text
        ) and "lint_off" not in file
    assert f"[{', '.join(listed)}]" in (folder / "openane.core").read_text()
    lint(folder, "-f", "openane.f")


def test_the_engine_and_the_units_share_no_name_and_a_prefix_makes_more_room(capsys, tmp_path):
    generated(capsys, tmp_path, "--unit", "mac-lane", "--widths", "Q24.16", "--prefix", "wide")
    wide = modules_of((tmp_path / "wide_mac_lane.v").read_text())
    assert all(name.startswith("wide_mac_lane") for name in wide)
    lint(tmp_path, "wide_mac_lane.v")
    texts = [verilog_file(CONFIGS["small"], unit, print).read_text() for unit in (None, *UNITS)]
    names = [name for text in texts for name in modules_of(text)]
    assert len(set(names)) == len(names)


@pytest.mark.long
def test_a_prefix_renames_the_whole_engine(capsys, tmp_path):
    generated(capsys, tmp_path, "--config", "small", "--prefix", "npu")
    names = modules_of((tmp_path / "npu.v").read_text())
    assert list(names) == [
        name.replace("openane", "npu", 1) for name in modules_of(text_of("small"))
    ]
    assert "toplevel: npu\n" in (tmp_path / "openane.core").read_text()
    lint(tmp_path, "npu.v")


@pytest.mark.parametrize("size", CONFIGS)
def test_every_module_is_described_and_every_deep_memory_stands_alone(size):
    modules, memories = modules_of(text := text_of(size)), memories_of(text)
    assert not [name for name, module in modules.items() if module.count("\n//") < 2]
    assert not re.findall(r"\[-1:0\]|\w+_x\d+\b", text)
    # Amaranth's names for what it could not name, as in `a, b = Signal(), Signal()`.
    code = re.sub(r"//.*", "", text)
    assert not set(re.findall(r"\b\w*(?<![a-z])(?:signal|signature|like)(?![a-z])\w*", code))
    deep = {
        name
        for name, module in modules.items()
        if any(int(last) >= DEEPEST_IN_REGISTERS for last in re.findall(r" \[0:(\d+)\];", module))
    }
    assert deep and deep <= {each.module for each in memories}
    assert all(each.module.startswith(f"openane_ram{each.depth}") for each in memories)


def test_the_memories_are_listed(capsys, tmp_path):
    generated(capsys, tmp_path, "--config", "small")
    rows = {x["module"]: x for x in csv.DictReader((tmp_path / "memories.csv").read_text().split())}
    config = CONFIGS["small"]
    for module, size in {"131072_bytewise": config.l2_bytes, "4096": 2 * config.kmem_bytes}.items():
        row = rows[f"openane_ram{module}"]
        assert int(row["depth"]) * int(row["width"]) * int(row["instances"]) == 8 * size
    assert rows["openane_ram131072_bytewise"]["write_enables"] == "2"
    assert "//   openane_ram4096: 16 of 4096 words x 16 bits, synchronous read\n" in text_of(
        "small"
    )


def test_bad_requests(capsys, tmp_path):
    (tmp_path / "file").touch()
    assert "a file has that name" in refusal(capsys, "generate", "-o", tmp_path / "file")
    complaints = {
        "--unit lane": "mac-lane",
        "--config m9": "unknown configuration",
        "--prefix ../up": "give a letter",
        "--prefix module": "no keyword",
        "--widths 40": "not like Q24.16",
        "--unit accumulator --widths Q40.20": "16 to 56 bits, not 60",
        "--unit lut --widths Q24.16": "only the units mac-lane and accumulator",
    }
    for options, words in complaints.items():
        assert words in refusal(capsys, "generate", "-o", tmp_path, *options.split())
    assert [file.name for file in tmp_path.iterdir()] == ["file"]
