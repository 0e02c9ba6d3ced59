"""`openane run` and `inspect`, and what every command does on bad input or an interruption."""

import json
import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from openane import Engine
from openane.cli.commands import COMMANDS
from openane.golden import planar
from openane.golden.device import GoldenDevice
from openane.isa.errors import ToolError
from openane.isa.layers import copy_task, elementwise_task
from openane.isa.program import Tensor, assemble
from openane.isa.task import TaskType
from openane.isa.views import padded_view, view_fields
from openane.runtime.workers import Workers
from testbenches.stimulus.shared import published_program
from testbenches.tools.command_line import openane, refusal, write_model

GOLDEN, RTL = ("--backend", "golden"), ("--config", "small")
COMMAND = [sys.executable, "-m", "openane"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("m.onnx")
    np.save("x.npy", np.ones((1, 2, 6, 6)))
    np.save("batch.npy", np.arange(5).reshape(5, 1, 1, 1, 1) * np.ones((1, 2, 6, 6)))


def report():
    with open("r.json") as file:
        return json.load(file)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(capsys, name):
    done = openane(capsys, name, "--help")
    assert done.status == 0 and f"usage: openane {name}" in done.out


def test_usage(capsys):
    assert "usage: openane" in refusal(capsys)
    assert "Run a model:\n    run " in openane(capsys, "--help").out
    assert "invalid choice: 'fly'" in refusal(capsys, "fly")
    assert openane(capsys, "--version").out.startswith("openane 0.")


def test_a_model_runs_on_the_rtl_and_is_checked_and_reported(capsys):
    arguments = ["--input", "x=x.npy", "--output", "y.npz", "--report", "r.json", "--check"]
    done = openane(capsys, "run", "m.onnx", *RTL, *arguments)
    assert done.status == 0 and "agree bit for bit" in done.out
    np.testing.assert_array_equal(
        np.load("y.npz")["y"], np.full((1, 4, 3, 3), 18, "f2"), strict=True
    )
    got = report()
    assert (got["format"], got["macs"], got["config"]["lanes"]) == (1, 4 * 16 * 18, 8)
    assert got["macs"] / 16 <= sum(task["cycles"] for task in got["tasks"]) <= got["cycles"]
    assert {task["layer"] for task in got["tasks"]} == {"conv", "pool"}


@pytest.mark.ci
def test_apples_sigmoid_prints_what_silicon_gave(capsys):
    np.save("three.npy", np.full(77, 3))
    done = openane(capsys, "run", published_program("sigmoid77"), "--input", "three.npy", "--check")
    assert done.status == 0 and done.out.count("0.95264") == 77 and "16 x 128" in done.out


def test_a_trace_covers_only_the_chosen_tasks_and_their_descriptors(capsys):
    pywellen, cycles = pytest.importorskip("pywellen"), {}
    for tasks in ("0", "1:", ":"):
        tracing = ["--trace", "w.fst", "--trace-tasks", tasks, "--report", "r.json"]
        assert openane(capsys, "run", "m.onnx", *RTL, *tracing).status == 0
        clock = pywellen.Waveform("w.fst")["openane.clk"].signal
        cycles[tasks] = sum(level == 1 for _, level in clock)
    first, second = (task["cycles"] for task in report()["tasks"])
    # The second task's descriptor is fetched from when the first has its own.
    fetch = first - report()["tasks"][0]["descriptor_stalls"]
    assert cycles == pytest.approx({"0": first, "1:": fetch + second, ":": first + second}, abs=5)


def test_random_inputs_are_announced_and_seeded(capsys):
    runs = [openane(capsys, "run", "m.onnx", *GOLDEN, "--seed", seed) for seed in (1, 1, 2)]
    assert "random" in runs[0].err and runs[0].out == runs[1].out != runs[2].out


def test_saturation_is_counted_for_each_task(capsys):
    np.save("large.npy", np.full(3, 6000))
    arguments = ["--input", "large.npy", "--report", "r.json"]
    done = openane(capsys, "run", published_program("conv1x1_3x3ch"), *GOLDEN, *arguments)
    assert done.status == 0 and "saturated 3 accumulators and wrote 3 infinities" in done.err
    [task] = report()["tasks"]
    assert (task["saturated"], task["infinite"], task["cycles"]) == (3, 3, None)


def test_a_free_axis_takes_its_size_from_the_option(capsys):
    write_model("free.onnx", shape=(1, 2, "h", "w"))
    assert "--shape" in refusal(capsys, "run", "free.onnx", *GOLDEN)
    for shape in ("1,2,5,7", "x=1x2x5x7"):
        done = openane(capsys, "run", "free.onnx", *GOLDEN, "--shape", shape)
        assert "y (1, 4, 2, 4)" in done.out


@pytest.mark.parametrize("name", ["file", "a/b=c", "\x1b[2J"])
def test_odd_names_stay_names(capsys, name):
    write_model("odd.onnx", output=name)
    np.savez("a=b.npz", x=np.load("x.npy"))
    done = openane(capsys, "run", "odd.onnx", *GOLDEN, "--input", "a=b.npz", "--output", "y.npz")
    assert "\x1b" not in done.out and (np.load("y.npz")[name] == 18).all()


@pytest.mark.parametrize("backend", [GOLDEN, RTL])
def test_a_batch_gives_the_same_on_several_processes(capsys, backend):
    results = []
    for jobs in (1, 2):
        arguments = ["--input", "batch.npy", "--output", "y.npy", "--report", "r.json"]
        assert openane(capsys, "run", "m.onnx", *backend, *arguments, "--jobs", jobs).status == 0
        assert np.load("y.npy")[:, 0, 0, 0, 0].tolist() == [0, 18, 36, 54, 72]
        results.append(report())
    assert (results[0]["batch"], results[0]["macs"]) == (5, 5 * 4 * 16 * 18)
    assert results[0] == results[1]


@pytest.mark.ci
def test_a_batch_and_a_sweep_run_on_a_dask_cluster(capsys):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        arguments = ["--input", "batch.npy", "--output", "y.npy", "--check"]
        done = openane(
            capsys, "run", "m.onnx", *RTL, *arguments, "--scheduler", cluster.scheduler_address
        )
        assert done.status == 0 and cluster.scheduler.n_tasks >= 10
        sweep = ["sweep", "m.onnx", "--config", "small", "medium"]
        before = cluster.scheduler.n_tasks
        remote = openane(capsys, *sweep, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == before + 2
    assert remote.out == openane(capsys, *sweep, "--jobs", 1).out
    assert np.load("y.npy")[:, 0, 0, 0, 0].tolist() == [0, 18, 36, 54, 72]


def test_a_worker_that_dies_is_reported():
    with Workers(2) as workers, pytest.raises(ToolError, match="worker process died"):
        workers.call(os._exit, [(1,), (1,)], lambda done: None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.hwx", "cannot read missing.hwx"),
        ("x.npy", "not a .hwx or .anec"),
        ("m.onnx --config huge", "unknown configuration 'huge'"),
        ("m.onnx --input no.npy", "cannot read no.npy"),
        ("m.onnx --input x=no.npy", "cannot read no.npy"),
        ("m.onnx --input m.onnx", "not a .npy or .npz"),
        ("m.onnx --input cut.npy", "damaged"),
        ("m.onnx --input objects.npy", "no plain array"),
        ("m.onnx --input flat.npy", "(72,)"),
        ("m.onnx --input z=x.npy", "'z'"),
        ("m.onnx --input x.npy --input x.npy", "NAME=X.npy"),
        ("m.onnx --input x.npy --output x.npy", "also reads"),
        ("m.onnx --output no/y.npz", "folder does not exist"),
        ("m.onnx --report r.txt", ".json or .html"),
        ("m.onnx --trace w.fst --backend golden", "needs the rtl backend"),
        ("m.onnx --trace-tasks 0:1", "needs a trace file"),
        ("m.onnx --trace w.fst --trace-tasks 9:10", "after the last task"),
        ("m.onnx --trace w.fst --trace-tasks 2:1", "no range of tasks"),
        ("m.onnx --jobs 0", "at least 1"),
        ("m.onnx --shape x=1,two", "is not like"),
    ],
)
def test_bad_input_gets_one_message(capsys, arguments, message):
    with open("x.npy", "rb") as whole, open("cut.npy", "wb") as cut:
        cut.write(whole.read(200))
    np.save("objects.npy", np.array([{}]))
    np.save("flat.npy", np.ones(72))
    before = sorted(os.listdir())
    assert message in refusal(capsys, "run", *arguments.split())
    assert sorted(os.listdir()) == before


def test_inspect_shows_tensors_tasks_and_extensions(capsys):
    text = openane(capsys, "inspect", "m.onnx", "--fields").out
    assert "conv: 3x3 convolution" in text and "kw = 3" in text
    assert "uses our extensions: unaligned tensors" in text and "for this engine only" in text
    got = json.loads(openane(capsys, "inspect", "m.onnx", "--json").out)
    assert got["inputs"][0]["shape"] == [1, 2, 6, 6] and got["extensions"] == ["unaligned tensors"]
    assert sum(task["macs"] for task in got["tasks"]) == got["macs"] == 4 * 16 * 18


def test_inspect_decodes_apples_program(capsys):
    program = published_program("relu77")
    assert "our extensions" not in openane(capsys, "inspect", program).out
    [task] = json.loads(openane(capsys, "inspect", program, "--json").out)["tasks"]
    assert (task["operation"], task["words"], task["fields"]["win"]) == ("bypass, ReLU", 157, 77)


class FlawedDevice(GoldenDevice):
    """Its planar engine is wrong in the last bit of one element, where that is 7."""

    def wait(self):
        def flawed(*arguments):
            result = correct(*arguments)
            result[0, 1, 0, 2] += result[0, 1, 0, 2] == 0x4700
            return result

        correct = planar.compute
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(planar, "compute", flawed)
            super().wait()


def test_check_names_the_first_task_and_element_even_in_l2(capsys, monkeypatch):
    shape = (1, 2, 2, 3)
    x, l2, y = (padded_view(bar, shape) for bar in (4, None, 5))
    places = view_fields("source1", l2) | view_fields("result", l2)
    tasks = [copy_task(x, l2, shape), elementwise_task(shape, task_type=TaskType.UNARY, **places)]
    ends = {"inputs": [Tensor.padded("x", 4, shape)], "outputs": [Tensor.padded("y", 5, shape)]}
    program = assemble([*tasks, copy_task(l2, y, shape)], **ends)
    monkeypatch.setattr("openane.cli.options.load", lambda path: program)
    monkeypatch.setattr(Engine, "_simulator", lambda engine: FlawedDevice(engine.config))
    np.save("items.npy", np.stack([np.full(shape, 6), np.full(shape, 7)]))
    done = openane(capsys, "run", "p.hwx", "--input", "items.npy", "--check", "--jobs", 1)
    assert done.status == 1 and "task 1 of item 1 (copy)" in done.err
    assert "[0, 1, 0, 2] is 7.004 (0x4701), but the golden model has 7.0 (0x4700)" in done.err


@pytest.mark.parametrize(
    ("flag", "compared"),
    [("--check", "every task's result (2 of them)"), ("--check-outputs", "were not compared")],
)
def test_a_passed_check_says_what_it_compared(capsys, flag, compared):
    done = openane(capsys, "run", "m.onnx", *RTL, flag)
    assert done.status == 0 and compared in done.out.splitlines()[-1]


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "chips"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_file(stop):
    write_model("large.onnx", shape=(1, 2, 1024, 1024))
    before = sorted(os.listdir())
    arguments = [*COMMAND, "run", "large.onnx", *RTL, "--output", "y.npz"]
    # A background job starts with SIGINT ignored, and its children would inherit that.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        arguments, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal
    ) as process:
        next(line for line in process.stderr if "Running" in line)
        process.send_signal(stop)
        assert process.stderr.read().endswith("openane: interrupted\n")
    assert process.returncode == 1 and sorted(os.listdir()) == before
