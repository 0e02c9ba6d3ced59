"""Damaged files, files past the limits, and a machine that fails: a result or one of our errors."""

import io
import json
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import openane as package
from openane.formats.containers import MAX_FILE_BYTES
from openane.isa.config import load_config
from openane.sim.sources import verilog_file
from testbenches.stimulus.damage import damaged
from testbenches.stimulus.shared import SHARED, needs_shared
from testbenches.tools.command_line import openane, write_model

CONFIG = b"format = 1\ncores = 4  # four\nlanes = 32\nkmem_bytes = 4096\nint8 = false\n"
CASES = {
    "format": 1,
    "cases": [
        {
            "id": "a",
            "recipe": {"op": "dot", "x": [[[128], 256]], "w": 1},
            "expected": {"bits": "0x7c00"},
        },
        {
            "id": "b",
            "recipe": {"op": "sum", "x": [[[1, 2], 3]]},
            "expected": {"value": 9, "atol": 0},
        },
    ],
}
X = np.arange(72).reshape(1, 2, 6, 6)
SEEDS = [range(150), pytest.param(range(150, 3000), marks=pytest.mark.long)]
seeded = pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])


def survives(capsys, seed, *arguments):
    done = openane(capsys, *arguments)
    assert "unexpected" not in done.err.partition("openane: ")[2][:12], f"seed {seed}: {done.err}"
    return done.status


@seeded
def test_a_damaged_configuration(tmp_path, seeds):
    loaded = 0
    for seed in seeds:
        (tmp_path / "c.toml").write_bytes(damaged(CONFIG, seed))
        try:
            loaded += load_config(tmp_path / "c.toml").total_lanes > 0
        except package.Error as error:
            assert "c.toml" in str(error)
    assert 0 < loaded < len(seeds)


@seeded
def test_damaged_cases(capsys, tmp_path, seeds):
    statuses = set()
    for seed in seeds:
        (tmp_path / "c.json").write_bytes(damaged(json.dumps(CASES).encode(), seed))
        statuses.add(survives(capsys, seed, "probe", tmp_path / "c.json", "--backend", "golden"))
    assert statuses >= {0, 2}


@seeded
@pytest.mark.parametrize("suffix", [".onnx", ".hwx", ".npy"])
def test_a_damaged_model_program_or_array(capsys, tmp_path, suffix, seeds):
    files = {each: tmp_path / f"file{each}" for each in (".onnx", ".hwx", ".npy")}
    np.save(files[".npy"], X.astype("u1"))
    assert openane(capsys, "compile", write_model(files[".onnx"]), "-o", files[".hwx"]).status == 0
    whole, statuses = files[suffix].read_bytes(), set()
    program = files[".hwx" if suffix == ".npy" else suffix]
    for seed in seeds:
        files[suffix].write_bytes(damaged(whole, seed))
        statuses.add(
            survives(capsys, seed, "run", program, "--backend", "golden", "--input", files[".npy"])
        )
    assert statuses >= {0, 2}


@needs_shared
@seeded
@pytest.mark.parametrize("name", ["onnx/mnist-8.onnx", "coreml/resnet8_palette4.mlpackage"])
def test_a_damaged_real_model(capsys, tmp_path, name, seeds):
    source = SHARED / "models" / name
    model = damage_in = tmp_path / source.name
    if source.is_dir():
        [damage_in] = shutil.copytree(source, model, copy_function=shutil.copyfile).rglob(
            "*.mlmodel"
        )
    whole = (source if source.is_file() else damage_in).read_bytes()
    statuses = set()
    for seed in seeds[::10]:
        damage_in.write_bytes(damaged(whole[:1500], seed) + whole[1500:])
        statuses.add(survives(capsys, seed, "compile", model, "-o", tmp_path / "out.hwx"))
    assert 2 in statuses


@pytest.mark.parametrize("form", ["f8", "i8", "u1", ">f4", ">i2", "fortran", "unbatched", "npz"])
def test_an_array_gives_the_same_however_it_was_saved(capsys, tmp_path, form):
    path = tmp_path / ("x.npz" if form == "npz" else "x.npy")
    forms = {"fortran": np.asfortranarray(X), "unbatched": X[0], "npz": X}
    array = forms[form] if form in forms else X.astype(form)
    np.savez(path, x=array) if form == "npz" else np.save(path, array)
    model, output = write_model(tmp_path / "m.onnx"), tmp_path / "y.npy"
    assert (
        openane(
            capsys, "run", model, "--backend", "golden", "--input", path, "--output", output
        ).status
        == 0
    )
    wanted = package.Engine("golden").run(package.compile(model), X).outputs["y"]
    np.testing.assert_array_equal(np.load(output), wanted)


def capped(*arguments, file_bytes=resource.RLIM_INFINITY):
    """Run the command with 1.5 GiB of address space and 20 seconds of processor time."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for kind, most in [
            (resource.RLIMIT_AS, 3 << 29),
            (resource.RLIMIT_CPU, 20),
            (resource.RLIMIT_FSIZE, file_bytes),
        ]:
            resource.setrlimit(kind, (most, most))

    command = [sys.executable, "-B", "-m", "openane", *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=limit, env=environment
    )
    assert done.returncode == 2 and "not enough memory" not in done.stderr, done.stderr
    return done.stderr


def one_node(path, kind, shape, *constants):
    names = [f"c{index}" for index in range(len(constants))]
    graph = helper.make_graph(
        [helper.make_node(kind, ["x", *names], ["y"])],
        "large",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [
            onnx.numpy_helper.from_array(np.array(c), n)
            for c, n in zip(constants, names, strict=True)
        ],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def test_input_past_the_limits_is_refused_within_little_memory_and_time(tmp_path):
    with open(tmp_path / "large.hwx", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert "the limit is" in capped("inspect", tmp_path / "large.hwx")
    assert "too large" in capped("run", one_node(tmp_path / "a.onnx", "Relu", [1 << 20, 1 << 20]))
    assert "too large" in capped("run", one_node(tmp_path / "b.onnx", "Tile", [4], [1 << 40]))
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
    )
    (tmp_path / "x.npy").write_bytes(header.getvalue())
    assert "x.npy" in capped("run", write_model(tmp_path / "m.onnx"), "--input", tmp_path / "x.npy")


def test_a_full_disk_leaves_the_old_output(tmp_path):
    model, output = write_model(tmp_path / "m.onnx"), tmp_path / "out.hwx"
    output.write_bytes(b"old")
    assert "cannot write" in capped("compile", model, "-o", output, file_bytes=100)
    assert output.read_bytes() == b"old" and sorted(os.listdir(tmp_path)) == ["m.onnx", "out.hwx"]


@pytest.mark.long
def test_verilog_is_generated_within_a_clusters_limit_on_memory(tmp_path):
    command = f"ulimit -v 8000000; {shlex.quote(sys.executable)} -m openane generate -o ip"
    environment = os.environ | {"OPENANE_CACHE": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}
    command = ["sh", "-c", f"{command} --unit fetch-counter"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    cached_file = verilog_file(load_config("m1"), "fetch-counter", print)
    assert (tmp_path / "ip" / "openane_fetch_counter.v").read_text() == cached_file.read_text()


@pytest.mark.ci
@pytest.mark.parametrize("name", ["w.vcd", "w.fst"])
def test_a_trace_on_a_full_disk_is_an_error_and_leaves_nothing(capsys, tmp_path, name):
    command = ["run", write_model(tmp_path / "m.onnx"), "--config", "small", "--trace"]
    (tmp_path / "whole").mkdir()
    assert openane(capsys, *command, tmp_path / "whole" / name).status == 0
    size = (tmp_path / "whole" / name).stat().st_size
    for room in (100, size - 100):
        assert "File too large" in capped(*command, tmp_path / name, file_bytes=room)
        assert sorted(os.listdir(tmp_path)) == ["m.onnx", "whole"]


@pytest.mark.parametrize("stage", ["openane.v", pytest.param("unit0.cpp", marks=pytest.mark.ci)])
def test_ctrl_c_in_a_build_leaves_nothing_behind(tmp_path, stage):
    cache, scratch = tmp_path / "cache", tmp_path / "scratch"
    verilog = verilog_file(load_config("small"), None, print)
    for folder in (cache / "builds", scratch):
        folder.mkdir(parents=True)
    for file in verilog.parent.glob(f"{verilog.name}*"):
        shutil.copy(file, cache / "builds")
    command = [sys.executable, "-m", "openane", "run", write_model(tmp_path / "m.onnx")]
    command += ["--config", "small", "--output", tmp_path / "y.npy"]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    environment = os.environ | {"OPENANE_CACHE": str(cache), "TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=environment, **options) as process:
        while not list(scratch.glob(f"*/{stage}")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        process.terminate()  # unwinds as SIGINT does, which a shell may ignore
        message = process.communicate()[1]
    assert process.returncode == 1 and message.endswith("openane: interrupted\n")
    assert not [*scratch.glob("openane-*"), *cache.rglob("*.so"), *tmp_path.glob("y.npy")]
