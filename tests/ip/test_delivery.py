"""What `openane generate` delivers: the ports, the FuseSoC core and the C driver."""

import ctypes
import os
import re
import subprocess
import sys
from ctypes import byref, c_uint32

import pytest

import openane
from openane.cli.main import main
from openane.demo.network import demo_program
from openane.isa.registers import BARS, TM, Cause, Extra
from openane.runtime.driver import Driver
from openane.runtime.inputs import random_inputs
from openane.sim import tools
from testbenches.stimulus.shared import ROOT, SHARED, needs_shared, published_program
from testbenches.tools.command_line import refusal, write_model
from testbenches.tools.simulators import need
from tests.ip.c_driver import (
    BAD_REQUEST,
    BUSY,
    FAULTED,
    NOT_FOUND,
    OK,
    TIMED_OUT,
    Read,
    Registers,
    registers_of,
)

APPLE = ["relu77", "sigmoid77", "add64", "conv1x1_3x3ch", "fc_3to2_bias"]


@pytest.fixture(scope="module")
def delivery(tmp_path_factory):
    folder = tmp_path_factory.mktemp("delivery")
    assert main(["generate", "--config", "small", "-o", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def driver(delivery):
    [compiler] = need(tools.COMPILER)
    strict = "-x c -std=c99 -pedantic -Wall -Wextra -Werror -ffreestanding -nostdlib -shared -fPIC"
    tools.run([compiler.path, *strict.split(), "openane.c", "-o", "driver.so"], delivery)
    return ctypes.CDLL(str(delivery / "driver.so"))


@pytest.fixture
def engine():
    need(tools.VERILATOR)
    with openane.Engine("rtl", "small") as opened:
        yield opened


def packed(request, **changes):
    fields = {name: getattr(request, name) for name in ("address", "first_words", "task_count")}
    return (c_uint32 * (3 + BARS))(*(fields | changes).values(), *request.bars)


def check_run(driver, engine, program):
    inputs, loaded = random_inputs(program), engine.load(program)
    for tensor in program.inputs:
        loaded.write(tensor, inputs[tensor.name])
    registers = registers_of(loaded.device)
    assert driver.openane_enable(registers) == OK
    assert driver.openane_start(registers, packed(loaded.request)) == OK
    assert driver.openane_wait(registers, 10_000, None) == OK
    assert loaded.device.read_register(TM.EVT0_COUNT) == 0
    with openane.Engine("golden", "small") as golden:
        wanted = golden.run(program, inputs).outputs
    for tensor in program.outputs:
        assert loaded.read(tensor).tobytes() == wanted[tensor.name].tobytes()


def test_the_c_driver_runs_the_demo(driver, engine):
    check_run(driver, engine, demo_program())


@pytest.mark.parametrize("name", APPLE)
def test_the_c_driver_runs_apples_programs(driver, engine, name):
    check_run(driver, engine, openane.load(published_program(name)))


@needs_shared
def test_the_c_driver_runs_a_program_of_a_recent_compiler(driver, engine):
    check_run(driver, engine, openane.load(SHARED / "programs" / "apple" / "mul64_macos26.hwx"))


@pytest.mark.parametrize("name", ["openane.v", "openane.f", "memories.csv", "openane.h"])
def test_a_file_that_cannot_be_written_is_refused_before_generating(
    capsys, tmp_path, monkeypatch, name
):
    monkeypatch.setattr("openane.cli.commands.generate.verilog_file", pytest.fail)
    (tmp_path / name).mkdir()
    assert f"{name}: it is not a regular file" in refusal(
        capsys, "generate", "--split", "-o", tmp_path
    )
    assert "cannot start" in refusal(capsys, "generate", "--prefix", "a/b", "-o", tmp_path / "new")
    assert os.listdir(tmp_path) == [name]


def test_the_c_driver_reports_what_goes_wrong(driver, engine):
    loaded, fault = engine.load(demo_program()), (c_uint32 * 3)()
    registers, request = registers_of(loaded.device), loaded.request
    assert driver.openane_enable(byref(Registers(Read(lambda *_: 0)))) == NOT_FOUND
    assert driver.openane_enable(registers) == OK
    for change in ({"task_count": 0}, {"task_count": 1 << 16}, {"first_words": 0}):
        assert driver.openane_start(registers, packed(request, **change)) == BAD_REQUEST
    assert driver.openane_start(registers, packed(request, task_count=request.task_count + 1)) == OK
    assert driver.openane_start(registers, packed(request)) == BUSY
    assert driver.openane_wait(registers, 0, fault) == TIMED_OUT
    assert driver.openane_wait(registers, 10_000, fault) == FAULTED
    assert fault[:2] == [Cause.CHAIN_ENDED, request.task_count]


def test_the_c_driver_aborts_a_run_and_masks_the_interrupt(driver, engine):
    loaded = engine.load(demo_program())
    registers, read = registers_of(loaded.device), loaded.device.read_register
    assert driver.openane_enable(registers) == OK
    assert driver.openane_abort(registers, 0) == OK  # with nothing to end
    assert driver.openane_start(registers, packed(loaded.request)) == OK
    assert driver.openane_abort(registers, 0) == TIMED_OUT  # memory has yet to answer
    assert driver.openane_abort(registers, 10) == OK
    assert (read(TM.ERROR1), read(TM.EVT0_COUNT)) == (Cause.ABORTED, 0)
    for masked in (256, 0):
        driver.openane_mask_interrupt(registers, masked)
        assert read(Extra.IRQ_MASK) == bool(masked)
    check_run(driver, engine, demo_program())


def test_the_c_driver_drains_several_events(driver, engine):
    loaded = engine.load(demo_program())
    for queue in range(4):
        Driver(loaded.device).submit(loaded.request, queue, 0, nid=queue)
    loaded.device.write_register(Extra.LOG_ENABLE, 0)
    assert driver.openane_wait(registers_of(loaded.device), 1 << 20, None) == OK
    assert loaded.device.read_register(TM.EVT0_COUNT) == 0


def test_the_ports_have_conventional_names(delivery):
    listing = re.search(
        r"^module openane\((.*?)\);", (delivery / "openane.v").read_text(), re.S | re.M
    )
    ports = set(re.findall(r"\w+", listing[1]))
    others = {
        name for name in ports if not re.fullmatch(r"(s_axil|m_axi)_(aw|ar|w|r|b)[a-z]+", name)
    }
    assert others == {"clk", "rst", "irq"}
    assert {"s_axil_awaddr", "s_axil_rresp", "m_axi_arlen", "m_axi_wstrb"} <= ports


PARENT = """CAPI=2:
name: ::parent:0
filesets:
  engine: {depend: ["openane:ip:openane"]}
targets:
  lint: {filesets: [engine], toplevel: openane, flow: lint, flow_options: {tool: verilator}}
"""


@pytest.mark.ci
@pytest.mark.parametrize("core", ["openane:ip:openane", "::parent:0"])
def test_fusesoc_lints_the_core_with_its_waivers(delivery, core):
    need(tools.VERILATOR)
    pytest.importorskip("fusesoc")
    private = {f"XDG_{kind}_HOME": str(delivery / kind) for kind in ("CACHE", "CONFIG", "DATA")}
    (delivery / "parent.core").write_text(PARENT)
    command = f"-m fusesoc.main --cores-root . run --target lint {core}"
    done = subprocess.run(
        [sys.executable, *command.split()],
        cwd=delivery,
        env=os.environ | private | {"PATH": tools.search_path()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    [arguments] = delivery.glob(f"build/{core.strip(':').partition(':')[0]}*/lint/*.vc")
    assert "waivers.vlt" in arguments.read_text()


def snippet(language):
    manual = (ROOT / "docs" / "integration.md").read_text("utf-8")
    return re.search(rf"```{language}\n(.*?)```", manual, re.S)[1]


@pytest.mark.ci
def test_the_manuals_snippets_work(tmp_path, capsys, monkeypatch):
    [compiler] = need(tools.COMPILER)
    monkeypatch.chdir(tmp_path)
    assert main(["export", write_model("model.onnx"), "--config", "small", "-o", "."]) == 0
    (tmp_path / "example.c").write_text(snippet("c"))
    tools.run([compiler.path, "-x", "c", "-Wall", "-Werror", "-c", "example.c"], tmp_path)
    exec(snippet("python"), {})
    assert "18." in capsys.readouterr().out
