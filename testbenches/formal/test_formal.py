"""Proofs with SymbiYosys, on the generated Verilog. The properties are beside this file."""

import re
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from openane.hdl.bus.read_port import ReadPort
from openane.hdl.bus.register_port import RegisterPort
from openane.hdl.bus.write_port import WritePort
from openane.hdl.control.fetch_counter import FetchCounter
from openane.hdl.emit.verilog import convert
from openane.hdl.lib.lean import LeanQueue
from openane.hdl.lib.streams import Queue
from openane.hdl.neural.accumulator import Accumulator
from openane.hdl.neural.mac_lane import MacLane
from openane.hdl.neural.scaler import Scaler
from openane.hdl.neural.scales import Scales
from openane.isa.config import Config
from openane.sim import tools
from testbenches.formal import surrounded
from testbenches.formal.copiers import BITS, HalfRateSlice, RegisterSlice, ScalerByOne, ThreeStages
from testbenches.tools.planted import with_bug
from testbenches.tools.simulators import cases, need

pytestmark = pytest.mark.ci
PROPERTIES = Path(__file__).parent
INCLUDES = ["reset.svh", "protocols.svh"]
TIMEOUT_SECONDS = 600
INDUCTION = "mode prove\ndepth 2\n[engines]\nsmtbmc z3"
UNBOUNDED = "mode prove\naigsmt none\n[engines]\nabc pdr"
# Merging equal registers first spares PDR most of its work, but spoils a counterexample.
SIMPLIFIED = f"{UNBOUNDED} -F 1 -q; scleanup; dc2; scorr; pdr"
BOUNDED = "mode bmc\ndepth 14\naigsmt none\n[engines]\nabc bmc3"
# With constant inputs and no feedback, the cycle in which the result appears shows all there is.
ALL_INPUTS = "mode bmc\ndepth 8\naigsmt none\n[engines]\nabc bmc3"
QUEUE_INPUTS = " ".join(
    f"{queue}.i__{name}" for queue in ("beats", "bursts") for name in ("valid", "ready", "payload")
)


@dataclass(frozen=True)
class Proof:
    block: type
    file: str
    method: str
    parameters: dict = field(default_factory=dict)
    cover_depth: int = 12
    defines: str = ""
    exposed: str = ""
    """Signals inside the block that the properties look at."""

    @property
    def refuting(self):
        """A deeper base case makes a failed induction show its counterexample."""
        if self.method == SIMPLIFIED:
            return UNBOUNDED
        return self.method.replace("depth 2", "depth 6")

    @property
    def covering(self):
        return f"mode cover\ndepth {self.cover_depth}\n[engines]\nsmtbmc --unroll z3"


def stream(block, *, capacity, latency, **parameters):
    defines = f"-DBITS={BITS} -DCAPACITY={capacity} -DLATENCY={latency}"
    if issubclass(block, surrounded.Surrounded):  # the limits are partly the neighbours'
        return Proof(block, "stream", SIMPLIFIED, parameters, capacity + latency + 5, defines)
    return Proof(block, "stream", UNBOUNDED, parameters, capacity + 5, f"{defines} -DTIGHT")


PROOFS = {
    "accumulator": Proof(Accumulator, "accumulator", INDUCTION, exposed="running"),
    "product": Proof(MacLane, "mac_lane", ALL_INPUTS),
    "product-int8": Proof(MacLane, "mac_lane", ALL_INPUTS, {"int8": True}, defines="-DINT8"),
    "readout": Proof(Scaler, "scaler", ALL_INPUTS, exposed="magnitude_1 by_1 product_2"),
    "fetch-counter": Proof(
        FetchCounter, "fetch_counter", INDUCTION, exposed="words_left descriptors_left fsm_state"
    ),
    "register-port": Proof(RegisterPort, "register_port", UNBOUNDED),
    "read-port": Proof(ReadPort, "read_port", UNBOUNDED, {"bus_bits": 32, "names": "ab"}),
    "write-port": Proof(WritePort, "write_port", UNBOUNDED, {"bus_bits": 32}, exposed=QUEUE_INPUTS),
    "register-queue": stream(Queue, capacity=4, latency=1, shape=BITS, depth=4),
    "ram-queue": stream(Queue, capacity=10, latency=2, shape=BITS, depth=9),
    "register-slice": stream(RegisterSlice, capacity=2, latency=1),
    "lean-queue": stream(LeanQueue, capacity=4, latency=1, shape=BITS, depth=4),
    "lean-ram-queue": stream(LeanQueue, capacity=17, latency=2, shape=BITS, depth=16),
    "half-rate-slice": stream(HalfRateSlice, capacity=2, latency=2),
    "pipeline": stream(ThreeStages, capacity=3, latency=3),
    "readout-pipeline": stream(ScalerByOne, capacity=5, latency=5),
    "ring-fills": stream(surrounded.RejoinedRing, capacity=5, latency=2, work_depth=6),
    "ring-waits-for-work": stream(surrounded.RejoinedRing, capacity=3, latency=2, work_depth=2),
    "feeder": stream(surrounded.AnsweredFeeder, capacity=4, latency=4),
    "gather-sums": stream(surrounded.ReadGather, capacity=2, latency=9, convolves=True),
    "gather-pooled": stream(surrounded.ReadGather, capacity=2, latency=6, convolves=False),
    "gate": stream(surrounded.OpenGate, capacity=5, latency=10),
    "batcher": stream(surrounded.Unbatched, capacity=4, latency=4),
    "corner-turn": stream(surrounded.TurnedBack, capacity=8, latency=8),
    "deinterleaver": replace(stream(surrounded.StoredSets, capacity=6, latency=7), method=BOUNDED),
    "recent-lines": stream(surrounded.RememberedReads, capacity=2, latency=1),
    "scales": Proof(Scales, "scales", UNBOUNDED, {"config": Config(cores=1, parking=True)}, 8),
}

SLOW = ["read-port", "write-port", "ram-queue", "lean-ram-queue"]
SLOW += ["feeder", "gather-sums", "corner-turn"]
SURROUNDED = [name for name, x in PROOFS.items() if issubclass(x.block, surrounded.Surrounded)]
OFFER = "self.o.valid.eq(storage.r_rdy)"
BUGS = {
    "it wraps": ("accumulator", "self.first | ~saturated(running)", "1"),
    "it needs a clean start": ("accumulator", "self.first, 0,", "self.first, running[35],"),
    "it truncates": ("product", "(complemented + 1)", "(complemented + 2 * negative)"),
    "its dot product is too narrow": ("product-int8", "[:18].as_signed()", "[:17].as_signed()"),
    "it drops a bit": ("readout", "top=normal[-12:]", "top=normal[-12:] & 0xFFE"),
    "it steps by two": ("fetch-counter", "address + 4", "address + 2"),
    "it never answers a read": ("register-port", "bus.rvalid.eq(1)", "bus.rvalid.eq(0)"),
    "its bursts have no end": ("read-port", "burst.continues_with(beat)", "burst.is_open"),
    "it marks the wrong beats as last": ("write-port", "last=~continues", "last=continues"),
    "it swallows its inputs": ("register-queue", OFFER, "self.o.valid.eq(0)"),
    "it repeats an item": ("register-queue", "r_en.eq(self.o.ready)", "r_en.eq(0)"),
    "it spoils an item": ("register-queue", "eq(storage.r_data)", "eq(storage.r_data | 1)"),
    "it is slow": ("register-queue", "fifo.SyncFIFO(", "fifo.SyncFIFOBuffered("),
    "it takes full for empty": ("lean-queue", "~meet | (head[-1] != tail[-1])", "~meet"),
    "it mixes two items": ("pipeline", "Cat(low, high())", "Cat(low, self.i.payload[1:])"),
    "it does not align": ("ring-fills", "span.slot[: log2(self.width)]", "Signal()"),
    "it ends a row early": ("feeder", "filled + count >= places", "filled + count + 1 >= places"),
    "it has a credit too many": ("gather-sums", "~under_way[-1]", "under_way <= CREDITS"),
    "it reads the pool late": ("gather-pooled", "valid[early] & ~", "valid[early + 1] & ~"),
    "it loses what it keeps": ("gate", "self.i.valid & kept.i.ready", "self.i.valid"),
    "it overfills a vector": ("batcher", "place != self.width", "1"),
    "it has a buffer too few": ("corner-turn", "BUFFERS - 1)", "BUFFERS)"),
    "it answers too soon": ("deinterleaver", " & has_reached(filled, pick.lines)", ""),
    "it remembers too much": ("recent-lines", "eq(start + length)", "eq(start + length + 2)"),
    "it parks the job before": ("scales", "data=summing", "data=held"),
}


def verdict(folder, proof, method, verilog=None):
    """PASS, FAIL, or UNKNOWN if an induction does not close."""
    [yosys] = need(tools.YOSYS)
    (folder / "dut.v").write_text(verilog or convert(proof.block(**proof.parameters), "dut"))
    for name in (f"{proof.file}.sv", *INCLUDES):
        shutil.copy(PROPERTIES / name, folder)
    script = [
        "read_verilog dut.v; proc; flatten",
        "setattr -unset init; delete t:$meminit*",  # so that it starts in any state
        *(f"expose dut/w:{name}" for name in proof.exposed.split()),
        f"read_verilog -formal -sv {proof.defines} {proof.file}.sv",
        "prep -flatten -top properties; setundef -undriven -anyseq",
    ]
    options = ["[options]", "expect pass,fail,unknown", f"timeout {TIMEOUT_SECONDS}", method]
    sections = [*options, "[script]", *script, "[files]", "dut.v", f"{proof.file}.sv", *INCLUDES]
    (folder / "proof.sby").write_text("\n".join(sections) + "\n")
    programs = {"yosys": "yosys", "abc": "yosys-abc", "smtbmc": "yosys-smtbmc"}
    paths = [f"--{option}={yosys.path.with_name(name)}" for option, name in programs.items()]
    printed = tools.run([Path(sys.prefix, "bin", "yowasp-sby"), *paths, "proof.sby"], folder)
    print(printed)
    return re.search(r"DONE \((\w+)", printed)[1]


def broken(name, right, wrong):
    proof = PROOFS[name]
    if issubclass(proof.block, surrounded.Surrounded):
        return replace(proof, parameters=proof.parameters | {"bug": (right, wrong)})
    return replace(proof, block=with_bug(proof.block, right, wrong))


@pytest.mark.parametrize("name", cases(PROOFS, long=SLOW))
def test_it_holds(tmp_path, name):
    assert verdict(tmp_path, PROOFS[name], PROOFS[name].method) == "PASS"


@pytest.mark.parametrize("name", cases(PROOFS, long=[*SURROUNDED, "lean-ram-queue"]))
def test_it_is_not_vacuous(tmp_path, name):
    assert verdict(tmp_path, PROOFS[name], PROOFS[name].covering) == "PASS"


@pytest.mark.parametrize("bug", cases(BUGS, long=[x for x in BUGS if BUGS[x][0] in SURROUNDED]))
def test_a_planted_bug_has_a_counterexample(tmp_path, bug):
    proof = broken(*BUGS[bug])
    assert verdict(tmp_path, proof, proof.refuting) == "FAIL"


@pytest.mark.parametrize("name", ["fetch-counter", "write-port", "pipeline"])
def test_a_block_that_relies_on_its_initial_values_is_rejected(tmp_path, name):
    proof = PROOFS[name]
    verilog = convert(proof.block(**proof.parameters), "dut")
    assert "if (rst)" in verilog
    # It heeds every reset but the first, which initial values would make up for.
    late = "  reg was_reset = 0; always @(posedge clk) was_reset <= was_reset | rst;\n"
    verilog = re.sub(r"^module [^;]*;\n", lambda found: found[0] + late, verilog, flags=re.M)
    verilog = verilog.replace("if (rst)", "if (rst && was_reset)")
    assert verdict(tmp_path, proof, proof.refuting, verilog) == "FAIL"


def test_a_block_that_does_nothing_misses_its_covers(tmp_path):
    proof = broken("read-port", "owners.i.ready & burst.can_close", "Signal()")
    assert verdict(tmp_path, proof, proof.covering) == "FAIL"
