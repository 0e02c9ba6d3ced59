"""Nothing relies on an initial value: the engine works from any state once it has been reset."""

import ctypes
import re

import pytest

from openane import Engine
from openane.isa.config import CONFIGS
from openane.isa.registers import COUNTERS, TM, Extra, reset_values
from openane.sim import tools
from openane.sim.build import simulator_library
from openane.sim.sources import verilog_file
from openane.sim.verilated import VerilatedDevice
from testbenches.tools.random_programs import TESTED_CONFIGS, failures, fitting_seeds
from testbenches.tools.simulators import cases, need

INITIAL = re.compile(r"^  initial begin\n(?:.*\n)*?  end\n", re.M)
VALUE = re.compile(r"^    (?!_start)(\w+) = (?:(\d+)'\w+|\w+);", re.M)
CONTENTS = re.compile(r"^    for \(.*\n(?:     .*\n)*", re.M)
MEMORY = re.compile(r"^  reg \[(\d+):0\] (\w+) \[0:(\d+)\];\n", re.M)
REGISTERS = range(TM.ADDR, Extra.LOG_RECORD + 4 * len(COUNTERS), 4)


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

    def registers(self):
        return {each: value for each in REGISTERS if (value := self.device.read_register(each))}


def powered_up(tmp_path, config, seeds, change=lambda verilog: verilog):
    need(tools.VERILATOR, tools.COMPILER)
    verilog = tmp_path / "scrambled.v"
    verilog.write_text(scrambled(change(verilog_file(config, None, print).read_text())))
    return (PoweredUp(config, verilog, seed) for seed in seeds)


def nonzero_reset_values(config):
    return {register: value for register, value in reset_values(config).items() if value}


@pytest.mark.parametrize(
    "size", cases(["tiny", "small", "rich", "ulx3s-64"], long=["small", "rich"])
)
def test_it_starts_from_any_state(tmp_path, size):
    config = (CONFIGS | TESTED_CONFIGS)[size]
    seeds = fitting_seeds(range(1, 25 if size == "tiny" else 100), config)
    for seed, engine in zip(seeds, powered_up(tmp_path, config, seeds), strict=True):
        with engine:
            assert engine.registers() == nonzero_reset_values(config)
            assert next(failures(engine, [seed], shrinks=False), None) is None


@pytest.mark.long
def test_a_register_without_its_reset_is_noticed(tmp_path):
    def careless(verilog):
        spoilt, count = re.subn(r"\birq_mask <= 1'b0;", "irq_mask <= irq_mask;", verilog)
        assert count
        return spoilt

    config = CONFIGS["tiny"]
    found = [engine.registers() for engine in powered_up(tmp_path, config, range(1, 17), careless)]
    assert {each.get(Extra.IRQ_MASK, 0) for each in found} == {0, 1}
