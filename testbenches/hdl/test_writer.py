"""What a proof of equivalence cannot see: how the text reads, and how a simulator starts it."""

import gc

import pytest
from amaranth import ClockDomain, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from openane.hdl.control.fetch_counter import FetchCounter
from openane.hdl.emit.text import DEEPEST_IN_REGISTERS, memories_of
from openane.hdl.emit.verilog import convert
from openane.sim import tools
from testbenches.tools.simulators import need

BENCH = """
module bench;
  reg [1:0] picks = 1;
  wire [5:0] o;
  dut dut(.clk(1'b0), .rst(1'b0), .picks(picks), .i(2'b01), .o(o));
  initial #1 $display("%b", o);
endmodule
"""


class Described(wiring.Component):
    """Verilator would take this line for an order."""

    picks: In(2)
    i: In(2)
    o: Out(6)

    def __init__(self, describe):
        self.describe = describe
        super().__init__()

    def elaborate(self, platform):
        self.describe(self, m := Module())
        return m


def partly_constant(dut, m):
    m.d.comb += [dut.o[2:4].eq(dut.i), dut.o[4:].eq(0b10)]
    with m.If(dut.picks[0]):
        m.d.comb += dut.o[:2].eq(~dut.i)
    with m.If(dut.picks[1]):
        m.d.comb += dut.o[0].eq(1)


def test_a_process_runs_although_its_inputs_never_change(tmp_path):
    icarus, verilator = need(tools.ICARUS, tools.VERILATOR)
    verilog = convert(Described(partly_constant), "dut")
    assert "always @*" in verilog
    (tmp_path / "dut.v").write_text(verilog)
    (tmp_path / "bench.v").write_text(BENCH)
    tools.run([verilator.path, "--lint-only", "-Wall", "dut.v"], tmp_path)
    tools.run([icarus.path, "-g2012", "-o", "bench", "dut.v", "bench.v"], tmp_path)
    assert tools.run([icarus.path.with_name("vvp"), "bench"], tmp_path).split() == ["100110"]


def test_a_module_has_its_docstring_and_its_states_names():
    verilog = convert(FetchCounter(), "dut")
    assert f"// {FetchCounter.__doc__.splitlines()[0]}\n" in verilog.partition("\nmodule ")[0]
    assert "localparam [1:0] STATE_LINK = 2'd2;" in verilog
    assert "      STATE_COUNT: begin\n" in verilog and "fsm_state <= STATE_IDLE;" in verilog


def test_resets_that_do_the_same_are_one_statement():
    def describe(dut, m):
        m.d.sync += dut.o.eq(dut.o + 1)
        with m.If(dut.picks[0]):
            m.d.sync += dut.o.eq(0)

    verilog = convert(Described(describe), "dut")
    assert "if (picks[0] | rst)" in verilog and verilog.count("o <= 6'd0;") == 1


def test_only_the_bits_that_are_read_stay():
    def describe(dut, m):
        count, idle = Signal(8, name="count"), Signal(8, name="idle")
        m.d.sync += [count.eq(count + 1), idle.eq(idle + dut.i)]
        m.d.comb += dut.o.eq(count[:3])

    verilog = convert(Described(describe), "dut")
    assert "reg [2:0] count;" in verilog and "count <= count + 3'd1;" in verilog
    assert "idle" not in verilog and "wire unused = &{1'b0, picks, i};" in verilog


@pytest.mark.parametrize(
    ("depth", "domain", "listed"),
    [
        (DEEPEST_IN_REGISTERS, "sync", []),
        (9, "sync", [("dut_ram9x6", 9, 6, 1, "synchronous", 2)]),
        (9, "comb", [("dut_ram9x6_async", 9, 6, 1, "asynchronous", 2)]),
    ],
)
def test_a_deep_memory_is_an_instance(depth, domain, listed):
    def describe(dut, m):
        value = dut.i
        for _ in range(2):
            m.submodules += (memory := Memory(shape=6, depth=depth, init=[]))
            writer, reader = memory.write_port(), memory.read_port(domain=domain)
            m.d.comb += [writer.en.eq(1), writer.data.eq(value), reader.addr.eq(dut.picks)]
            value = reader.data
        m.d.comb += dut.o.eq(value)

    assert memories_of(convert(Described(describe), "dut")) == listed


def second_clock(dut, m):
    m.domains.other = other = ClockDomain(local=True)
    m.d.comb += other.clk.eq(dut.picks)
    m.d.other += dut.o.eq(dut.i)


def transparent(dut, m):
    m.submodules += (memory := Memory(shape=6, depth=4, init=[]))
    memory.read_port(transparent_for=[memory.write_port()])


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
@pytest.mark.parametrize(
    ("describe", "words"),
    [
        (second_clock, "one clock"),
        (transparent, "transparent read port"),
        (
            lambda dut, m: m.d.comb.__iadd__(dut.o.eq(dut.i.as_signed() // dut.picks)),
            "operator 's//'",
        ),
    ],
)
def test_what_it_cannot_write_is_refused(describe, words):
    with pytest.raises(ValueError, match=words):
        convert(Described(describe), "dut")
    gc.collect()
