"""The two simulators, and what happens when tools are missing."""

import subprocess
import sys

import numpy as np
import pytest

from openane import Caution, Engine, ToolError
from openane.demo.network import demo_digits, demo_program
from openane.isa.descriptions import describe
from openane.isa.layers import elementwise_task, one_task_program
from openane.sim import build, tools
from testbenches.tools.command_line import openane
from testbenches.tools.simulators import need
from testbenches.tools.waves import Waves

DOUBLER = one_task_program(elementwise_task((1, 1, 2, 3), post_scale=0x4000))
VALUES = np.arange(6).reshape(1, 1, 2, 3)


@pytest.fixture
def no_tools(monkeypatch, tmp_path):
    monkeypatch.setattr(tools, "search_path", lambda: str(tmp_path))
    return tmp_path


def test_every_run_takes_the_same_cycles():
    with Engine("rtl", "small") as engine:
        program, image = demo_program(), demo_digits()[0][0]
        assert len({engine.run(program, image).cycles for _ in range(3)}) == 1


def test_the_embedded_simulator_takes_the_same_cycles(monkeypatch, tmp_path):
    with Engine("rtl", "small") as engine:
        wanted = engine.run(DOUBLER, VALUES)
    monkeypatch.setattr(tools, "search_path", lambda: str(tmp_path))
    with Engine("rtl", "small", trace=tmp_path / "w.vcd") as engine:
        got = engine.run(DOUBLER, VALUES)
    np.testing.assert_array_equal(got.outputs["y"], 2 * VALUES)
    assert (got.cycles, got.counters) == (wanted.cycles, wanted.counters)
    waves = Waves(tmp_path / "w.vcd")
    waves.check_layouts()
    assert waves.texts("run.layer") == ["idle", describe(DOUBLER.tasks[0]), "idle"]
    assert waves.texts("manager.sequencer.fsm_state_name")[:3] == ["IDLE", "CLEAR", "START"]
    assert {2.0, 8.0} <= set(waves.values("m_axi_wdata_value1"))


def test_without_verilator_a_large_size_is_refused_with_advice(no_tools, capsys):
    with pytest.raises(ToolError, match=r"--config small.*Verilator was not found.*conda-forge"):
        Engine("rtl", "m1").run(DOUBLER, VALUES)
    done = openane(capsys, "doctor")
    assert done.status == 0 and "Amaranth's simulator" in done.out and "iverilog" in done.out


def test_a_build_that_fails_says_why_and_a_small_engine_falls_back(monkeypatch, capsys, tmp_path):
    need(tools.VERILATOR, tools.COMPILER)
    (verilog := tmp_path / "broken.v").write_text("module openane(; endmodule\n")
    monkeypatch.setattr(build, "verilog_file", lambda *_, **__: verilog)
    reason = r"could not be built with Verilator \d.* verilator failed:\n.*syntax error"
    with pytest.warns(Caution, match=f"slow simulator.*{reason}"), Engine("rtl", "small") as engine:
        np.testing.assert_array_equal(engine.run(DOUBLER, VALUES).outputs["y"], 2 * VALUES)
    with pytest.raises(ToolError, match=f"stalls needs the fast simulator, but it {reason}"):
        Engine("rtl", "small", stall_seed=0).run(DOUBLER, VALUES)


def test_an_old_or_broken_verilator_is_named(no_tools):
    for script, words in [
        ("echo Verilator 5.006 2023-01-22", "5.006.*too old"),
        ("exit 1", "not run"),
    ]:
        (no_tools / "verilator").write_text(f"#!/bin/sh\n{script}\n")
        (no_tools / "verilator").chmod(0o755)
        tools._identify.cache_clear()
        with pytest.raises(ToolError, match=words):
            tools.VERILATOR.find()


def test_another_cpp_library_loads_after_the_simulator():
    script = "import openane; from openane.demo.network import demo_program\n"
    script += "openane.Engine('rtl', 'small').load(demo_program('small')); import onnxruntime"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
