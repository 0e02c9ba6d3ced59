"""Awkward names, files that must not be replaced, and files of weights."""

import csv
import os
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import openane as api
from openane.compiler.frontends.weight_blobs import BlobReader
from testbenches.stimulus.shared import SHARED, needs_shared
from testbenches.tools.command_line import openane, refusal, write_model
from tests.cli.external_weights import with_external_weights

GOLDEN = "--backend", "golden"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_models_weights_are_never_replaced(capsys):
    model = with_external_weights("m.onnx")
    assert "also reads" in refusal(capsys, "compile", model, "-o", "w.bin")
    assert "also reads" in refusal(capsys, "sweep", model, "--estimate", "-o", "w.bin")
    Path("m.mlpackage").mkdir()
    Path("m.mlpackage/weight.bin").touch()
    assert "also reads" in refusal(capsys, "compile", "m.mlpackage", "-o", "m.mlpackage/weight.bin")


def test_outputs_are_what_their_names_say_and_keep_their_mode(capsys):
    model = write_model("m.onnx")
    assert ".npz or .npy" in refusal(capsys, "run", model, *GOLDEN, "--output", "y.csv")
    assert "names a folder" in refusal(capsys, "compile", model, "-o", "new/")
    assert os.listdir() == ["m.onnx"]
    Path("m.hwx").touch(0o600)
    assert openane(capsys, "compile", model).status == 0
    assert Path("m.hwx").stat().st_mode & 0o777 == 0o600 and api.load("m.hwx")


@pytest.mark.parametrize("stem", [os.fsdecode(b"gr\xf6\xdfe"), "a\nforged"])
def test_an_awkward_name_stays_on_its_line(capsys, stem):
    model = write_model(f"{stem}.onnx", layer="b\nforged", output="c\nforged")
    for command in [
        ["run", model, *GOLDEN, "--report", "r.html", "--report", "r.json"],
        ["compile", model],
        ["inspect", f"{stem}.hwx"],
        ["disassemble", f"{stem}.hwx", "-o", stem],
        ["assemble", stem, "-o", f"{stem}2.hwx"],
        ["estimate", model, "--all"],
        ["compare", model],
        ["audit", model],
        ["sweep", model, "--estimate", "--config", "small", "-o", "s.csv", "--plot", "s.svg"],
    ]:
        done = openane(capsys, *command)
        assert done.status == 0 and "\nforged" not in done.out + done.err, done.err
    lines = Path("s.csv").read_text().splitlines()
    assert len(lines) == len(list(csv.reader(lines))) == 2
    assert refusal(capsys, "run", f"{stem}3.hwx").count("\n") == 1


def test_a_git_lfs_pointer_is_named(capsys):
    model = with_external_weights("m.onnx")
    for name in ("w.bin", "p.onnx", "p.hwx", "p.mlmodel"):
        Path(name).write_text(POINTER)
        assert "Git LFS pointer" in refusal(capsys, "estimate", model if name == "w.bin" else name)


@needs_shared
def test_a_package_is_read_without_the_native_library(monkeypatch):
    package = SHARED / "models" / "coreml" / "resnet8_int8.mlpackage"
    wanted = api.compile(package)
    loader = import_module("coremltools.converters.mil.frontend.milproto.load")
    monkeypatch.setattr(loader, "BlobReader", None)
    assert api.compile(package).buffers == wanted.buffers and loader.BlobReader is BlobReader


def test_every_type_of_weights_is_read_as_coremltools_writes_it():
    from coremltools.libmilstoragepython import _BlobStorageWriter

    whole = {"fp16": "u2", "float": "f4", "int8": "i1", "int16": "i2", "int32": "i4", "int4": "i1"}
    types = whole | {f"uint{n}": f"u{-(-n // 8)}" for n in (1, 2, 3, 4, 6, 8, 16, 32)}
    writer, written = _BlobStorageWriter("w.bin"), {}
    for kind, dtype in types.items():
        span = min(2 ** int(kind[4:]), 100) if kind.startswith("uint") else 16
        values = (np.arange(37) * 7 % span - 8 * kind.startswith("int")).astype(dtype)
        written[kind] = getattr(writer, f"write_{kind}_data")(values), values
    del writer
    for kind, (offset, values) in written.items():
        got = getattr(BlobReader("w.bin"), f"read_{kind}_data")(offset)
        assert got.dtype == values.dtype and got.tolist() == values.tolist(), kind
    with pytest.raises(api.InputError, match="damaged"):
        BlobReader("w.bin").read_fp16_data(offset)
