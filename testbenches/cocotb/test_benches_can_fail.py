"""Each bench rejects a block with a planted bug, and says where to look."""

import json
import re
from dataclasses import replace

import pytest
import pywellen

from openane.hdl.control.fetch_counter import FetchCounter
from openane.hdl.emit.verilog import convert
from openane.hdl.neural import geometry, job_generator
from openane.hdl.neural.clusters import Clusters
from openane.hdl.neural.edge_mask import EdgeMask
from openane.hdl.neural.gate import Gate
from openane.hdl.neural.lean_lane import LeanLane
from openane.hdl.neural.lut import Lut
from openane.hdl.neural.mac_lane import MacLane
from openane.hdl.neural.standalone import AccumulatorUnit, MacLaneUnit
from openane.hdl.planar.combiner import Combiner
from openane.hdl.planar.final_stage import FinalStage
from openane.hdl.planar.reducer import Reducer
from openane.hdl.tile.corner_turn import CornerTurn
from openane.hdl.tile.deinterleaver import Deinterleaver
from openane.isa.config import Config
from openane.isa.task import Nonlinear
from testbenches.cocotb import planner_block
from testbenches.cocotb.test_benches import CLUSTERED
from testbenches.tools import simulators
from testbenches.tools.planted import with_bug
from testbenches.tools.simulators import BenchFailure, Design, cases, run_bench

pytestmark = pytest.mark.ci
SCALES = "unit.scale, unit.post_scale"
SETS = {"config": CLUSTERED, "slots": 32}
BUGS = {
    "no-scale": ("mac_lane", MacLaneUnit, {}, SCALES, "unit.post_scale, unit.post_scale"),
    "no-post-scale": ("mac_lane", MacLaneUnit, {}, SCALES, "unit.scale, Signal(16, init=ONE)"),
    "no-flag": ("accumulator", AccumulatorUnit, {}, "payload=saturated(total)", "payload=0"),
    "crossed-pairs": ("bare_lane", MacLane, {"int8": True}, "x1 * w1", "x1 * w0"),
    "no-answer": ("fetch_counter", FetchCounter, {}, "words.valid.eq(1)", "words.valid.eq(0)"),
    "early-reading": ("lut", Lut, {}, "Cat(*occupied, p.valid)", "Cat(*occupied)"),
    "ties-away": ("combiner", Combiner, {}, "ties_to_even=True", "ties_to_even=False"),
    "no-absolute": ("combiner", Combiner, {}, " & ~recipe.absolute", ""),
    "no-relu": ("final_stage", FinalStage, {}, "ending.relu | ", ""),
    "odd-roots": ("final_stage", FinalStage, {}, "s << value.exponent[0]", "s"),
    "spare-lanes": ("reducer", Reducer, {"width": 2}, "count <= index", "count < index"),
    "no-first-row": ("edge_mask", EdgeMask, {"positions": 8}, "rest > 0, rest", "0, rest"),
    "finite-gates": ("gate", Gate, {"width": 1}, "keeps_infinity=1", "keeps_infinity=0"),
    "no-holes": ("corner_turn", CornerTurn, {"width": 8}, "span, ~used", "span, used & 0"),
    "lost-line": ("deinterleaver", Deinterleaver, SETS, "SETS - 1)[", "SETS)["),
    "one-staging": ("clusters", Clusters, {"config": CLUSTERED}, "(turn == index)", "(turn == 0)"),
}
COMPLAINT = re.compile(r"cycle (\d+): .*\d.*: expected .+, but got .+")


@pytest.fixture(autouse=True)
def traced_at_once(monkeypatch, tmp_path):
    monkeypatch.setattr(simulators, "WAVEFORMS", tmp_path)
    monkeypatch.setenv("WAVES", "1")


def failure(design, bench, simulator="icarus", **options):
    with pytest.raises(BenchFailure) as caught:
        run_bench(simulator, design, bench, **options)
    assert str(caught.value.waveform) in str(caught.value) and caught.value.waveform.stat().st_size
    return caught.value


@pytest.mark.parametrize("name", cases(BUGS, long=["no-holes", "lost-line", "one-staging"]))
def test_a_planted_bug_is_caught(name):
    bench, block, parameters, right, wrong = BUGS[name]
    design = Design.of(with_bug(block, right, wrong)(**parameters))
    assert COMPLAINT.search(str(failure(design, bench)))


def test_a_lean_lane_that_rounds_down_is_caught():
    design = Design.of(with_bug(LeanLane, "Cat(1, running)", "Cat(0, running)")())
    assert COMPLAINT.search(str(failure(design, "bare_lane", environment={"LEAN": "1"})))


@pytest.mark.long
@pytest.mark.parametrize(
    ("user", "name", "right", "wrong"),
    [
        (geometry, "TileSearch", "payload <= best", "payload < best"),
        (planner_block, "JobGenerator", "counter.eq(saved)", "saved.eq(counter)"),
        (job_generator, "Chunker", "eq(first + length)", "eq(first + length + 1)"),
    ],
)
def test_a_bug_in_the_planner_is_caught(monkeypatch, user, name, right, wrong):
    monkeypatch.setattr(user, name, with_bug(getattr(user, name), right, wrong))
    design, options = Design.of(planner_block.Planner(Config())), {"environment": {"CONFIG": "m1"}}
    assert COMPLAINT.search(str(failure(design, "planner", checks_ports=False, **options)))


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=pytest.mark.long)])
def test_the_waveform_shows_the_wrong_value_in_the_cycle_named(monkeypatch, simulator):
    monkeypatch.delenv("WAVES")
    lut = with_bug(Lut, "x[15] & (self.mode == Nonlinear.RELU)", "0")()
    design = Design("openane_lut", convert(lut, "openane_lut")).inside("lut_sweep")
    tried = {"CASES": json.dumps([("ReLU", Nonlinear.RELU, [0], 0x4000)])}
    error = failure(design, "lut_sweep", simulator, checks_ports=False, environment=tried)
    assert "ReLU of -2 (0xc000)" in str(error)
    assert "expected 0 (0x0000), but got -2 (0xc000)" in str(error)
    waveform = pywellen.Waveform(str(error.waveform))
    [result] = (each for each in waveform.all_vars() if each.full_name.endswith("sweep.result"))
    picoseconds = 1000 * int(COMPLAINT.search(str(error))[1])
    assert result.signal.value_at(picoseconds) == 0xC000


def test_a_port_that_the_bench_neglects_is_named():
    design = Design.generated("fetch-counter")
    header = re.search(r"^module ([^;]*)\);\n", design.verilog, re.M)
    wider = f"module {header[1]}, spare_in, spare_out);\n  input spare_in;\n  output spare_out;\n"
    design = replace(design, verilog=design.verilog.replace(header[0], wider))
    assert "two values: spare_in, spare_out\n" in str(failure(design, "fetch_counter"))
