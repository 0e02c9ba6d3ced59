"""Programs from Apple's compiler give the expected outputs, with the same bits on every backend."""

import hashlib
import json
import re
from functools import cache

import numpy as np
import pytest

import openane
from openane.isa.descriptor import decode, encode
from openane.isa.extensions import extensions_used
from testbenches.stimulus.apple_programs import recipe
from testbenches.stimulus.shared import SHARED, needs_shared

pytestmark = needs_shared
PROGRAMS = SHARED / "programs"
MANIFEST = PROGRAMS / "manifest.json"
ENTRIES = {
    entry["file"]: entry
    for entry in (json.loads(MANIFEST.read_text())["programs"] if MANIFEST.exists() else [])
}
NAN = 0x7E00
# Most (MACs, result elements) that the quick suite runs in each configuration.
QUICK = {"small": (3e6, 40_000), "medium": (1e7, 70_000), "m1": (1e7, 70_000)}


@cache
def program(file):
    return openane.load(PROGRAMS / file)


def recipe_inputs(entry):
    return {each["name"]: recipe(each) for each in entry["inputs"]}


def run(engine, file, inputs):
    """The output and the counters, with NaN in all memory that the program does not supply."""
    loaded = engine.load(program(file), fill=NAN)
    for tensor in loaded.program.inputs:
        loaded.write(tensor, np.broadcast_to(inputs[tensor.name], tensor.shape).astype("f2"))
    counters = engine.execute(loaded).counters
    [output] = loaded.program.outputs
    return loaded.read(output), [(each.saturated, each.infinite) for each in counters]


@cache
def golden_run(file):
    with openane.Engine("golden") as engine:
        return run(engine, file, recipe_inputs(ENTRIES[file]))


def expected_output(entry):
    if entry["expected"]["file"]:
        return np.load(PROGRAMS / entry["expected"]["file"])
    x = recipe_inputs(entry)  # the one output that is too large for a file
    inner = (x["atan_0_ctx_tx_default__1"] + x["mul_0"] - x["mul_1"]) * x["sub_0"] + x["mul_2"]
    values = inner * x["sub_1"] + x["mul_3"]
    np.testing.assert_allclose(values.ravel()[:8], entry["expected"]["first_8"], rtol=1e-6)
    return values


def check_measured(engine, file):
    measured = ENTRIES[file]["measured_on_silicon"]
    got, _ = run(engine, file, measured["inputs"])
    wanted = np.full(got.shape, np.nan)
    if isinstance(measured["output"], str):
        for value, first, last in re.findall(
            r"(\d+) in channels (\d+)\.\.(\d+)", measured["output"]
        ):
            wanted[:, int(first) : int(last) + 1] = int(value)
    else:
        wanted[...] = measured["output"]
    assert (got == wanted).all()


def rtl_runs():
    for size, (most_macs, most_elements) in QUICK.items():
        for file in ENTRIES:
            tasks = program(file).tasks
            elements = sum(t.groups * t.cout * t.hout * t.wout for t in tasks)
            is_quick = sum(t.macs for t in tasks) <= most_macs and elements <= most_elements
            yield pytest.param(size, file, marks=() if is_quick else pytest.mark.long)


@pytest.fixture(scope="module")
def rtl():
    engines = {size: openane.Engine("rtl", size) for size in QUICK}
    yield engines
    for engine in engines.values():
        engine.close()


def test_the_manifest_is_complete():
    assert len(ENTRIES) == 38


@pytest.mark.parametrize("file", ENTRIES)
def test_the_container_is_read_as_the_manifest_says(file):
    entry, loaded = ENTRIES[file], program(file)
    assert hashlib.sha256((PROGRAMS / file).read_bytes()).hexdigest() == entry["sha256"]
    assert loaded.task_count == entry["tasks"]
    assert {(t.name, t.bar, t.shape) for t in (*loaded.inputs, *loaded.outputs)} == {
        (t["name"], t["bar"], tuple(t["shape"])) for t in (*entry["inputs"], entry["output"])
    }
    assert extensions_used(loaded) == []
    assert all(decode(encode(task)) == task for task in loaded.tasks)


@pytest.mark.parametrize("file", ENTRIES)
def test_golden_gives_the_expected_output(file):
    entry, (got, _) = ENTRIES[file], golden_run(file)
    rule, wanted = entry["expected"], expected_output(entry)
    got = got[:, rule.get("channels", slice(None))].astype(float)
    assert got.shape == wanted.shape
    assert (np.abs(got - wanted) <= rule["atol"] + rule["rtol"] * np.abs(wanted)).all()


@pytest.mark.parametrize("file", [f for f in ENTRIES if ENTRIES[f].get("measured_on_silicon")])
def test_golden_gives_what_silicon_gave(file):
    with openane.Engine("golden") as engine:
        check_measured(engine, file)


@pytest.mark.parametrize(("size", "file"), list(rtl_runs()))
def test_rtl_gives_the_golden_bits_and_what_silicon_gave(rtl, size, file):
    got, counts = run(rtl[size], file, recipe_inputs(ENTRIES[file]))
    wanted, wanted_counts = golden_run(file)
    np.testing.assert_array_equal(got.view(np.uint16), wanted.view(np.uint16))
    assert counts == wanted_counts
    if ENTRIES[file].get("measured_on_silicon"):
        check_measured(rtl[size], file)
