"""`openane export`: its testbench passes and fails as it should, and its C runs a program."""

import ctypes
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import openane as package
from openane.cli.main import main
from openane.demo.network import demo_digits, demo_program
from openane.golden.device import GoldenDevice
from openane.ip.export import exported_files
from openane.isa.config import CONFIGS
from openane.isa.layers import convolution_task, elementwise_task, one_task_program
from openane.isa.task import Element
from openane.runtime.inputs import random_inputs
from openane.sim import tools
from testbenches.stimulus.onnx_models import Network
from testbenches.stimulus.shared import SHARED, needs_shared, published_program
from testbenches.tools.command_line import openane, refusal, write_model
from testbenches.tools.simulators import need
from tests.ip.c_driver import BAD_REQUEST, OK, registers_of

AWKWARD_NAME = 'a "b" */ ??/ \\ %s é\n'
FIRMWARE = """
#include "model.h"
#include "sample.h"
uint32_t memory_bytes(void) { return MODEL_MEMORY_BYTES; }
void load(void *memory) { model_load(memory); }
int request(struct openane_request *made, uint32_t base) { return model_request(made, base); }
int pack(void *memory, int n, const void *x) { return openane_pack(memory, &model_inputs[n], x); }
void unpack(void *memory, int n, void *y) { openane_unpack(memory, &model_outputs[n], y); }
const char *input_name(int n) { return model_inputs[n].name; }
const void *sample(int n) { return sample_inputs[n]; }
const void *wanted(int n) { return sample_outputs[n]; }
void to_halves(const float *x, uint16_t *y, int n) { while (n--) y[n] = openane_half(x[n]); }
void to_floats(const uint16_t *x, float *y, int n) { while (n--) y[n] = openane_float(x[n]); }
"""


def shell(folder, *command):
    private = {f"XDG_{kind}_HOME": str(folder / kind) for kind in ("CACHE", "CONFIG", "DATA")}
    return subprocess.run(
        command,
        cwd=folder,
        env=os.environ | private | {"PATH": tools.search_path()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def check_passes(folder, *command):
    done = shell(folder, *command)
    assert done.returncode == 0 and "PASS: all" in done.stdout, done.stdout[-3000:]


def check_fails(folder, target, message):
    done = shell(folder, "make", target)
    assert done.returncode and message in done.stdout and "PASS" not in done.stdout, done.stdout


def flip(file, line, bits):
    lines = file.read_text().split()
    lines[line] = f"{int(lines[line], 16) ^ bits:0{len(lines[line])}x}"
    file.write_text("\n".join(lines))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an export")
    model = write_model(folder / "model.onnx", output=AWKWARD_NAME)
    assert main(["export", str(model), "--config", "small", "-o", str(folder)]) == 0
    return folder


@pytest.mark.ci
@pytest.mark.parametrize("target", ["icarus", pytest.param("verilator", marks=pytest.mark.long)])
def test_the_testbench_passes_and_fails_on_each_kind_of_damage(exported, tmp_path, target):
    need(tools.ICARUS if target == "icarus" else tools.VERILATOR)
    folder = shutil.copytree(exported, tmp_path / "with a space")
    check_passes(folder, "make", target)
    flip(folder / "expected.hex", -1, 1)
    check_fails(folder, target, "1 of 36 output elements are wrong")
    flip(folder / "image.hex", 10, 0xFFFF)  # the address of the descriptor's first packet
    check_fails(folder, target, "a fault of cause")
    (folder / "expected.hex").write_text("0000\n")
    check_fails(folder, target, "too short")


@pytest.mark.ci
def test_one_of_apples_programs_passes(tmp_path):
    need(tools.ICARUS)
    program = published_program("conv1x1_3x3ch")
    assert main(["export", str(program), "--config", "small", "-o", str(tmp_path)]) == 0
    check_passes(tmp_path, "make", "icarus")


@pytest.mark.ci
def test_fusesoc_simulates_it(exported, tmp_path):
    need(tools.ICARUS)
    pytest.importorskip("fusesoc")
    folder = shutil.copytree(exported, tmp_path / "core")
    command = "-m fusesoc.main --cores-root . run --target sim openane:ip:openane"
    check_passes(folder, sys.executable, *command.split())


def firmware(folder, program, inputs):
    [compiler] = need(tools.COMPILER)
    for name, data in exported_files(program, CONFIGS["small"], inputs).items():
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    (folder / "firmware.c").write_text(FIRMWARE)
    strict = "-std=c99 -pedantic -Wall -Wextra -Werror -ffreestanding -nostdlib -shared -fPIC"
    sources = ["-x", "c", "firmware.c", "-x", "c", "image.c", "-x", "c", "openane.c"]
    tools.run([compiler.path, *strict.split(), *sources, "-o", "firmware.so"], folder)
    library = ctypes.CDLL(str(folder / "firmware.so"))
    library.input_name.restype = ctypes.c_char_p
    library.sample.restype = library.wanted.restype = ctypes.c_void_p
    return library


def loaded(library):
    size = library.memory_bytes()
    memory = ctypes.create_string_buffer(b"\xa5" * size, size)
    library.load(memory)
    return memory


def run_in_c(library, program, inputs, base):
    memory, request, device = loaded(library), (ctypes.c_uint32 * 35)(), GoldenDevice()
    for number, tensor in enumerate(program.inputs):
        assert (
            library.pack(memory, number, np.asarray(inputs[tensor.name], tensor.dtype).ctypes) == OK
        )
    device.map_memory(base + len(memory))
    device.write_memory(base, memory.raw)
    registers = registers_of(device)
    assert library.request(request, base) == OK
    assert library.openane_enable(registers) == library.openane_start(registers, request) == OK
    assert library.openane_wait(registers, 10_000, None) == OK
    outputs = {each.name: np.empty(each.shape, each.dtype) for each in program.outputs}
    for number, array in enumerate(outputs.values()):
        library.unpack(device.read_memory(base, len(memory)), number, array.ctypes)
    return outputs


def check_firmware(folder, program, exported_inputs, other_inputs):
    library = firmware(folder, program, exported_inputs)
    with package.Engine("golden", "small") as golden:
        first, second = (golden.run(program, x).outputs for x in (exported_inputs, other_inputs))
    for base in (0, 0x12340):
        got = run_in_c(library, program, other_inputs, base)
        assert [x.tobytes() for x in got.values()] == [x.tobytes() for x in second.values()]
    for number, array in enumerate(first.values()):
        assert ctypes.string_at(library.wanted(number), array.nbytes) == array.tobytes()
    memory, image = loaded(library), (folder / "image.bin").read_bytes()
    for number in range(len(program.inputs)):
        assert library.pack(memory, number, ctypes.c_void_p(library.sample(number))) == OK
    assert memory.raw == image.ljust(len(memory), b"\0")
    return library


def test_firmware_runs_other_inputs_at_any_address(tmp_path):
    first, second = ({"digit": each} for each in demo_digits()[0][:2])
    library = check_firmware(tmp_path, demo_program(), first, second)
    for base in (2, 0xFFFF_FFC0):
        assert library.request((ctypes.c_uint32 * 35)(), ctypes.c_uint32(base)) == BAD_REQUEST


def test_firmware_moves_integers_and_booleans_and_refuses_a_bad_index(tmp_path):
    net = Network()
    ids = net.input(2, 3, name=AWKWARD_NAME, kind=TensorProto.INT64)
    rows = net.Gather(np.arange(5000.0)[:, None] % [7, 11], ids)
    onnx.save(net.model(rows, net.Sub(ids, 4000), net.Greater(rows, 3.0)), tmp_path / "model.onnx")
    program = package.compile(tmp_path / "model.onnx", config="small")
    assert "int32" in {x.dtype for x in program.inputs} & {x.dtype for x in program.outputs}
    first, second = (
        {AWKWARD_NAME: np.array(x).reshape(2, 3)}
        for x in (range(6), [4999, 0, 1024, 2049, 4000, 7])
    )
    library = check_firmware(tmp_path, program, first, second)
    assert library.input_name(0).decode() == AWKWARD_NAME and library.input_name(1) is None
    memory = loaded(library)
    assert library.pack(memory, 0, np.array([9, 9, 9, 9, 9, 5000], np.int32).ctypes) == BAD_REQUEST
    assert memory.raw == loaded(library).raw


@needs_shared
def test_firmware_runs_apples_programs_with_every_type_of_tensor(tmp_path):
    by_types = {}
    for file in sorted((SHARED / "kernels").glob("*64.hwx")):
        program = package.load(file)
        types = tuple(tuple(x.dtype for x in each) for each in (program.inputs, program.outputs))
        by_types.setdefault(types, program)
    assert len(by_types) > 1
    for number, program in enumerate(by_types.values()):
        (folder := tmp_path / str(number)).mkdir()
        check_firmware(folder, program, random_inputs(program, 0), random_inputs(program, 1))


def test_the_conversions_of_fp16_are_numpys(tmp_path):
    library = firmware(tmp_path, demo_program(), {"digit": np.zeros((8, 8))})
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    floats = np.empty(len(halves), np.float32)
    library.to_floats(halves.ctypes, floats.ctypes, len(halves))
    np.testing.assert_array_equal(floats, halves)
    assert (np.signbit(floats) == np.signbit(halves)).all()

    ordered = np.unique([*floats[np.isfinite(floats)], -65536, 65536]).astype(np.float32)
    ties = ordered[1:] / 2 + ordered[:-1] / 2
    beside = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    anywhere = np.random.default_rng(0).integers(1 << 32, size=1 << 16, dtype=np.uint32)
    cases = np.concatenate([floats, ties, *beside, anywhere.view(np.float32)])
    got = np.empty(len(cases), np.float16)
    library.to_halves(cases.ctypes, got.ctypes, len(cases))
    with np.errstate(over="ignore", invalid="ignore"):
        np.testing.assert_array_equal(got, cases.astype(np.float16))


def test_a_batch_exports_its_first_item(capsys, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((3, 2, 6, 6)) * [[[[1]]], [[[2]]], [[[3]]]])
    model, given = write_model(tmp_path / "model.onnx"), ["--input", tmp_path / "x.npy"]
    done = openane(capsys, "export", model, *given, "--config", "small", "-o", tmp_path / "out")
    assert done.status == 0 and "batch of 3" in done.err
    assert (tmp_path / "out" / "expected.hex").read_text().split() == ["4c80"] * 36  # 18


def test_an_export_warns_and_refuses_as_a_run_does():
    program = one_task_program(convolution_task((1, 2, 1, 1), 1), weights=np.ones(2, "f2"))
    with pytest.warns(package.Caution, match="saturated 1 accumulators"):
        files = exported_files(program, CONFIGS["small"], {"x": np.full(2, 30000)})
    assert files["expected.hex"] == "7c00\n"
    of_bytes = one_task_program(elementwise_task((1, 1, 1, 2), source1_type=Element.BYTE))
    with pytest.raises(package.InputError, match="needs the option int8"):
        exported_files(of_bytes, CONFIGS["tiny"], {"x": np.ones(2)})


def test_bad_input_leaves_no_files(capsys, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(5))
    export = ["export", write_model(tmp_path / "model.onnx"), "--config", "small", "-o"]
    assert "shape" in refusal(capsys, *export, tmp_path / "out", "--input", tmp_path / "x.npy")
    assert "a file has that name" in refusal(capsys, *export, tmp_path / "x.npy")
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "x.npy"]
