"""The engine as Yosys maps it to the ECP5 gives the RTL's bits in the RTL's cycles.

OPENANE_FPGA_BUILD may name the output of `openane fpga build`, to test that very netlist.
"""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

import openane
from openane.fpga import flow
from openane.fpga import tools as fpga_tools
from openane.host.driver import Driver
from openane.host.inputs import random_inputs
from openane.isa.config import CONFIGS
from openane.sim import tools
from openane.sim.sources import verilog_file
from testbenches.simulators import need

CONFIG = CONFIGS["ulx3s"]
MOST_CYCLES = 10_000
HERE = Path(__file__).with_name("netlist")


def small_program(path):
    """It uses every lane, the activation table, L2 and the planar engine's reduction."""
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["sums"]),
        helper.make_node("Sigmoid", ["sums"], ["gates"]),
        helper.make_node("GlobalAveragePool", ["gates"], ["y"]),
    ]
    weights = np.random.default_rng(0).standard_normal((4, 2, 2, 2), np.float32)
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 2, 3, 5))],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "w")],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return openane.compile(path, config=CONFIG)


def record_run(program, folder):
    """Save what the host does for a run. Returns the bench's parameters, and golden's memory."""
    with openane.Engine("golden", CONFIG) as engine:
        loaded, writes = engine.load(program), []
        loaded.write(program.inputs[0], random_inputs(program)["x"])
        device, write = loaded.device, loaded.device.write_register
        before = np.frombuffer(device.read_memory(0, loaded.memory_bytes), "<u4")
        driver = Driver(device)
        driver._write = lambda *access: (writes.append(access), write(*access))
        driver.submit(loaded.request, queue=4, slot=0, nid=1)
        while not driver.take_event():
            device.wait()
        after = np.frombuffer(device.read_memory(0, loaded.memory_bytes), "<u4")
    assert (before != after).any()
    np.savetxt(folder / "before.hex", before, "%08x")
    (folder / "writes.hex").write_text("".join(f"{at:08x}{value:08x}\n" for at, value in writes))
    return {"WORDS": len(before), "WRITES": len(writes), "MOST_CYCLES": MOST_CYCLES}, after


def write_netlist(folder):
    """Returns the files of the netlist and of its cells."""
    if build := os.environ.get("OPENANE_FPGA_BUILD"):
        shutil.copy(Path(build, flow.WORK, "top.json"), folder / "openane.json")
    else:
        flow.synthesise(folder, "openane.v", "openane")
    script = [
        "read_json openane.json; hierarchy -top openane; select openane; setundef -zero",
        "setparam " + " ".join(f"-unset INITVAL_{n:02X}" for n in range(64)) + " t:DP16KD",
        *(f"setparam -unset {name} t:DP16KD" for name in UNMODELLED),
        "splitnets; opt_clean -purge; rename -hide w:* c:*",
        "write_verilog -selected -noattr netlist.v",
        *(f"write_file {name} +/lattice/{name}" for name in CELL_FILES),
    ]
    fpga_tools.run("yosys", ["-p", "; ".join(script)], folder)
    return ["netlist.v", *CELL_FILES[:2], shutil.copy(HERE / "hard_blocks.v", folder)]


CELL_FILES = ("common_sim.vh", "ccu2c_sim.vh", "cells_ff.vh", "cells_io.vh")
UNMODELLED = [
    *("GSR", "RESETMODE", "ASYNC_RESET_RELEASE", "CLKAMUX", "CLKBMUX"),
    *(f"{name}_{port}" for name in ("CSDECODE", "REGMODE", "WRITEMODE") for port in "AB"),
]


def simulate(folder, sources, parameters):
    [icarus] = need(tools.ICARUS)
    settings = [f"-Pbench.{name}={value}" for name, value in parameters.items()]
    command = [icarus.path, "-g2012", "-s", "bench", *settings, HERE / "bench.v", *sources]
    tools.run(command, folder)
    printed = tools.run([icarus.path.with_name("vvp"), "a.out"], folder)
    words = re.findall(r"^\w{8}$", (folder / "after.hex").read_text(), re.M)
    return int(re.search(r"(\d+) cycles", printed)[1]), words


@pytest.mark.long
def test_the_netlist_runs_a_program_as_the_rtl_does(tmp_path):
    need(tools.ICARUS, tools.YOSYS)
    parameters, wanted = record_run(small_program(tmp_path / "model.onnx"), tmp_path)
    shutil.copy(verilog_file(CONFIG, None, print), tmp_path / "openane.v")
    cycles, words = simulate(tmp_path, ["openane.v"], parameters)
    assert cycles < MOST_CYCLES and words == [f"{word:08x}" for word in wanted]
    print(f"{cycles:,} cycles")
    assert simulate(tmp_path, write_netlist(tmp_path), parameters) == (cycles, words)
