"""Each block, and the whole engine, on Icarus and on Verilator."""

import json

import numpy as np
import pytest

from openane import fit_table, load
from openane.benches.records import for_each_function, for_each_mode_word_and_resolution
from openane.hdl.neural.clusters import Clusters
from openane.hdl.neural.edge_mask import EdgeMask
from openane.hdl.neural.gate import Gate
from openane.hdl.neural.lean_lane import LeanLane
from openane.hdl.neural.lut import Lut
from openane.hdl.neural.mac_lane import MacLane
from openane.hdl.planar.combiner import Combiner
from openane.hdl.planar.final_stage import FinalStage
from openane.hdl.planar.reducer import Reducer
from openane.hdl.tile.corner_turn import CornerTurn
from openane.hdl.tile.deinterleaver import Deinterleaver
from openane.isa.config import Config
from openane.isa.table_record import RECORD_HALFWORDS
from openane.isa.task import Nonlinear
from testbenches.cocotb.planner_block import Planner
from testbenches.stimulus.shared import SHARED, needs_shared
from testbenches.tools.random_programs import TESTED_CONFIGS
from testbenches.tools.simulators import Design, cases, on_each_simulator, run_bench

SAMPLE = 29
"""A sweep that would be slow takes every 29th input, except in the long suite."""
CLUSTERED = Config(cores=4, lanes=16, clusters=True, int8=False)
BLOCKS = {
    "lane": ("bare_lane", MacLane),
    "lane-int8": ("bare_lane", lambda: MacLane(int8=True)),
    "lut": ("lut", Lut),
    "combiner": ("combiner", Combiner),
    "final-stage": ("final_stage", FinalStage),
    "reducer-1": ("reducer", lambda: Reducer(1)),
    "reducer-4": ("reducer", lambda: Reducer(4)),
    "edge-mask": ("edge_mask", lambda: EdgeMask(Config().flat_positions)),
    "gate": ("gate", lambda: Gate(1)),
    "corner-turn": ("corner_turn", lambda: CornerTurn(8)),
    "deinterleaver": ("deinterleaver", lambda: Deinterleaver(CLUSTERED, 32)),
}


@on_each_simulator
@pytest.mark.parametrize("unit", ["mac-lane", "accumulator", "fetch-counter"])
def test_unit(simulator, unit):
    run_bench(simulator, Design.generated(unit), unit.replace("-", "_"))


@on_each_simulator
@pytest.mark.parametrize(
    "name", cases(BLOCKS, ci=["edge-mask", "gate", "corner-turn", "deinterleaver"])
)
def test_block(simulator, name):
    bench, block = BLOCKS[name]
    run_bench(simulator, Design.of(block()), bench)


@on_each_simulator
def test_lean_lane(simulator):
    run_bench(simulator, Design.of(LeanLane()), "bare_lane", environment={"LEAN": "1"})


@pytest.mark.ci
def test_clusters():
    run_bench("icarus", Design.of(Clusters(CLUSTERED)), "clusters", checks_ports=False)


@pytest.mark.parametrize("size", cases(["m1", "rich"], long=["rich"]))
def test_planner(size):
    design = Design.of(Planner(TESTED_CONFIGS[size]))
    run_bench("icarus", design, "planner", checks_ports=False, environment={"CONFIG": size})


@on_each_simulator
def test_engine(simulator):
    run_bench(simulator, Design.generated(None), "engine", checks_ports=False)


def tables(records, stride):
    return [
        (name, Nonlinear.TABLE, list(map(int, record[:RECORD_HALFWORDS])), stride)
        for name, record in records.items()
    ]


def sweep(simulator, tried):
    design, environment = Design.generated("lut").inside("lut_sweep"), {"CASES": json.dumps(tried)}
    run_bench(simulator, design, "lut_sweep", checks_ports=False, environment=environment)


def real_records():
    """Every distinct table in Apple's programs and in the published measurements."""
    tables = json.loads((SHARED / "silicon" / "probes.json").read_text())["tables"]
    records = {
        tuple(int(word, 16) for word in words.split()): name for name, words in tables.items()
    }
    for entry in json.loads((SHARED / "programs" / "manifest.json").read_text())["programs"]:
        program = load(SHARED / "programs" / entry["file"])
        for task in program.tasks:
            if task.is_neural and task.nonlinear == Nonlinear.TABLE:
                stream = program.read(program.bars[task.kernel_bar], 1 << 30)
                record = np.frombuffer(stream, "<u2", RECORD_HALFWORDS, task.kernel_offset[0])
                records.setdefault(tuple(record), entry["file"])
    return {f"{name} ({index})": record for index, (record, name) in enumerate(records.items())}


@on_each_simulator
def test_lut_with_our_own_and_random_tables(simulator):
    stride = SAMPLE if simulator == "icarus" else 1
    tried = [(mode.name, mode, [0], stride) for mode in (Nonlinear.NONE, Nonlinear.RELU)]
    tried += tables({"tanh": fit_table(np.tanh).record.view("u2")} | for_each_function(), stride)
    sweep(simulator, tried)


@pytest.mark.ci
@pytest.mark.parametrize("stride", [SAMPLE, pytest.param(1, marks=pytest.mark.long)])
def test_lut_with_every_mode_word_and_kind_of_resolution(stride):
    sweep("verilator", tables(for_each_mode_word_and_resolution(), stride))


@needs_shared
@pytest.mark.parametrize(
    ("simulator", "stride"),
    [
        ("icarus", SAMPLE),
        pytest.param("verilator", 1, marks=pytest.mark.ci),
        pytest.param("icarus", 1, marks=pytest.mark.long),
    ],
)
def test_lut_with_every_real_record(simulator, stride):
    records = real_records()
    assert len(records) >= 10
    sweep(simulator, tables(records, stride))
