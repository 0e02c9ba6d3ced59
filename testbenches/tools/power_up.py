"""Simulators whose registers and memories start from random bits."""

import ctypes
import re

from openane import Engine
from openane.sim import tools
from openane.sim.build import simulator_library
from openane.sim.sources import verilog_file
from openane.sim.verilated import VerilatedDevice
from testbenches.tools.simulators import need

INITIAL = re.compile(r"^  initial begin\n(?:.*\n)*?  end\n", re.M)
VALUE = re.compile(r"^    (?!_start)(\w+) = (?:(\d+)'\w+|\w+);", re.M)
CONTENTS = re.compile(r"^    for \(.*\n(?:     .*\n)*", re.M)
MEMORY = re.compile(r"^  reg \[(\d+):0\] (\w+) \[0:(\d+)\];\n", re.M)


def noise(top_bit):
    """Verilog for so many bits from the C library's generator, which a test can seed."""
    words = ['$c32("(random() ^ random() << 16)")'] * (int(top_bit or 0) // 32 + 1)
    return f"{{{', '.join(words)}}}"


def scrambled(verilog):
    """The same design, with every register and memory starting from random bits."""

    def filled(found):
        top_bit, name, last = found.groups()
        loop = f"for (integer at = 0; at <= {last}; at = at + 1)"
        return f"{found[0]}  initial {loop} {name} [at] = {noise(top_bit)};\n"

    def randomised(found):
        block = VALUE.sub(lambda x: f"    {x[1]} = {noise(x[2])};", CONTENTS.sub("", found[0]))
        assert not re.search(r"(?<!_start) = (\d|[A-Z])", block)
        return block

    verilog, count = MEMORY.subn(filled, INITIAL.sub(randomised, verilog))
    assert count
    return verilog


class PoweredUp(Engine):
    def __init__(self, config, verilog, seed):
        super().__init__("rtl", config)
        library = simulator_library(config, None, print, verilog=verilog)
        ctypes.CDLL(None).srandom(seed)
        self.device = VerilatedDevice(library, config, seed)

    def _simulator(self):
        return self.device


def powered_up(tmp_path, config, seeds, change=lambda verilog: verilog):
    need(tools.VERILATOR, tools.COMPILER)
    verilog = tmp_path / "scrambled.v"
    verilog.write_text(scrambled(change(verilog_file(config, None, print).read_text())))
    return (PoweredUp(config, verilog, seed) for seed in seeds)
