"""The engine as Yosys maps it to the ECP5 gives the RTL's bits.

OPENANE_FPGA_BUILD may name the output of `openane fpga build`, to test that very netlist.
"""

import json
import os
import shutil
from collections import deque
from pathlib import Path

import numpy as np
import pytest

import openane
from openane.fpga import flow
from openane.isa.config import CONFIGS
from openane.runtime.driver import Driver
from openane.runtime.inputs import random_inputs
from openane.runtime.loader import LoadedProgram
from openane.sim import tools
from openane.sim.sources import verilog_file
from testbenches.netlist.ecp5_netlist import Netlist
from testbenches.stimulus.onnx_models import Network
from testbenches.tools.simulators import need

CONFIG = CONFIGS["ulx3s"]
CYCLES_PER_WAIT, ACCESS_CYCLES = 200, 1000


class NetlistDevice:
    """The netlist as a `Device`, with a memory that never makes it wait for an address."""

    def __init__(self, module):
        self.netlist, self._reads, self._writes = Netlist(module), deque(), deque()
        self._answers = 0
        self.netlist.put(rst=1)
        for _ in range(2):
            self.netlist.settle()
            self.netlist.tick()
        self.netlist.put(rst=0, s_axil_wstrb=0xF, s_axil_bready=1, s_axil_rready=1)
        self.netlist.put(m_axi_arready=1, m_axi_awready=1)

    def map_memory(self, size):
        self._memory = bytearray(size)

    def read_memory(self, address, size):
        return bytes(self._memory[address : address + size])

    def write_memory(self, address, data):
        self._memory[address : address + len(data)] = data

    def read_register(self, offset):
        self.netlist.put(s_axil_araddr=offset, s_axil_arvalid=1)
        self._until("s_axil_arready")
        self.netlist.put(s_axil_arvalid=0)
        self._until("s_axil_rvalid")
        return self.netlist.get("s_axil_rdata")

    def write_register(self, offset, value):
        self.netlist.put(
            s_axil_awaddr=offset, s_axil_wdata=value, s_axil_awvalid=1, s_axil_wvalid=1
        )
        self._until("s_axil_awready")
        self.netlist.put(s_axil_awvalid=0, s_axil_wvalid=0)
        self._until("s_axil_bvalid")

    def wait(self):
        for _ in range(CYCLES_PER_WAIT):
            self._cycle("irq")

    def _until(self, port):
        assert any(self._cycle(port) for _ in range(ACCESS_CYCLES)), f"{port} never rose"

    def _cycle(self, watched):
        netlist, get = self.netlist, self.netlist.get
        word = self.read_memory(self._reads[0], 4) if self._reads else b""
        netlist.put(m_axi_rvalid=bool(word), m_axi_rdata=int.from_bytes(word, "little"))
        netlist.put(m_axi_wready=bool(self._writes), m_axi_bvalid=bool(self._answers))
        netlist.settle()
        self._answers -= get("m_axi_bvalid") & get("m_axi_bready")
        if word and get("m_axi_rready"):
            self._reads.popleft()
        if self._writes and get("m_axi_wvalid"):
            address = self._writes.popleft()
            self._answers += get("m_axi_wlast")
            for index, byte in enumerate(get("m_axi_wdata").to_bytes(4, "little")):
                if get("m_axi_wstrb") >> index & 1:
                    self._memory[address + index] = byte
        for channel, beats in (("m_axi_ar", self._reads), ("m_axi_aw", self._writes)):
            if get(f"{channel}valid"):
                beats += [get(f"{channel}addr") + 4 * n for n in range(get(f"{channel}len") + 1)]
        seen = get(watched)
        netlist.tick()
        return seen


def small_program(path):
    """It uses every lane, the activation table, L2 and the planar engine's reduction."""
    net, weights = Network(), np.random.default_rng(0).standard_normal((4, 2, 2, 2), np.float32)
    gates = net.Sigmoid(net.Conv(net.input(1, 2, 3, 5, name="x"), weights))
    return openane.compile(net.save(path, net.GlobalAveragePool(gates)), config=CONFIG)


def netlist_file(folder):
    if build := os.environ.get("OPENANE_FPGA_BUILD"):
        return Path(build, flow.WORK, "top.json")
    need(tools.YOSYS)
    shutil.copy(verilog_file(CONFIG, None, print), folder / "openane.v")
    flow.synthesise(folder, "openane.v", "openane")
    return folder / "openane.json"


@pytest.mark.long
def test_the_netlist_runs_a_program_as_the_rtl_does(tmp_path):
    program = small_program(tmp_path / "model.onnx")
    device = NetlistDevice(json.loads(netlist_file(tmp_path).read_text())["modules"]["openane"])
    with openane.Engine("rtl", CONFIG) as engine:
        rtl, gates = engine.load(program), LoadedProgram(device, program)
        for loaded in (rtl, gates):
            loaded.write(program.inputs[0], random_inputs(program)["x"])
        wanted, got = engine.execute(rtl), Driver(device).execute(gates.request)
        assert rtl.read(program.outputs[0]).all()
        assert device.read_memory(0, rtl.memory_bytes) == rtl.device.read_memory(
            0, rtl.memory_bytes
        )
    assert [task.compute_cycles for task in got.counters] == [
        task.compute_cycles for task in wanted.counters
    ]
