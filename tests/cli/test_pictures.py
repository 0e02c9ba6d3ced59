"""Photographs as inputs, and a classifier's labels."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from openane.formats.pictures import Picture
from openane.isa.layers import elementwise_task, one_task_program
from testbenches.stimulus.shared import SHARED, needs_shared
from testbenches.tools.command_line import openane, refusal, write_classifier

RUN = "run", "m.onnx", "--backend", "golden"
COLOUR = np.array([51, 255, 102])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classifier("m.onnx")
    for name in ("p.png", "p.jpg"):
        Image.new("RGB", (31, 17), tuple(COLOUR)).save(name, quality=100)


def scores(capsys, *options, command=RUN):
    done = openane(capsys, *command, *options, "--output", "y.npy")
    assert done.status == 0, done.err
    return np.load("y.npy").squeeze().astype(float)


@pytest.mark.parametrize(
    ("how", "wanted"),
    [
        ("imagenet", (COLOUR / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        ("0.5/0.25", (COLOUR / 255 - 0.5) * 4),
        ("0.5,0.25", (COLOUR / 255 - 0.5) * 4),
        ("100,110,120/50", (COLOUR - [100, 110, 120]) / 50),
        ("none", COLOUR),
    ],
)
def test_a_picture_is_resized_and_normalised(capsys, how, wanted):
    assert scores(capsys, "--input", "p.png", "--normalize", how) == pytest.approx(wanted, rel=2e-3)


def test_pictures_for_channels_last_as_a_batch_and_for_a_program(capsys):
    write_classifier("m.onnx", (1, 8, 8, 3))
    both = scores(capsys, "--input", "p.png", "--input", "p.jpg")
    assert both == pytest.approx(np.array([COLOUR / 255] * 2), abs=0.01)
    assert openane(capsys, "compile", "m.onnx", "--input", "p.png").status == 0
    assert (
        scores(capsys, "--input", "x=p.png", command=("run", "m.hwx", *RUN[2:])) == both[0]
    ).all()


def test_sixteen_bits_transparency_and_a_turned_camera(capsys):
    Image.fromarray(np.full((4, 4), 0x3333, np.uint16)).save("deep.png")
    assert scores(capsys, "--input", "deep.png") == pytest.approx([0.2] * 3, abs=1e-3)
    Image.new("RGBA", (4, 4)).save("clear.png")
    assert scores(capsys, "--input", "clear.png").tolist() == [1, 1, 1]

    (turned := Image.Exif())[0x0112] = 3  # upside down
    Image.fromarray(np.uint8([[1, 2], [3, 4]])).save("turned.png", exif=turned)
    picture = Picture(Path(), Path("turned.png").read_bytes())
    assert picture.fitted((1, 1, 2, 2), None).ravel().tolist() == [4, 3, 2, 1]


@pytest.mark.parametrize(
    "text",
    [
        b"red\r\ngreen\r\nblue\r\n\r\n",
        "red\ngreen\nblue".encode("utf-16"),
        b'\xef\xbb\xbf["red", "green", "blue"]',
        json.dumps({"id2label": {"2": "blue", "0": "red", "1": "green"}}).encode(),
    ],
)
def test_the_best_classes_have_their_labels(capsys, text):
    Path("labels").write_bytes(text)
    lines = openane(capsys, *RUN, "--input", "p.png", "--labels", "labels").out.splitlines()
    assert [line.split() for line in lines[5:8]] == [
        ["1", "1", "green"], ["2", "0.3999", "blue"], ["0", "0.2", "red"],
    ]  # fmt: skip


def test_a_models_own_labels(capsys):
    write_classifier("m.onnx", names="{0: 'red', 1: 'green', 2: 'blue'}")
    assert "green" in openane(capsys, *RUN, "--input", "p.png").out


def test_without_labels_only_the_scores_of_a_picture_are_classes(capsys):
    assert "Top 3" in openane(capsys, *RUN).out
    one_task_program(elementwise_task((1, 1, 1, 9))).save("vector.hwx")
    done = openane(capsys, "run", "vector.hwx", *RUN[2:])
    assert done.status == 0 and "Top" not in done.out


@needs_shared
def test_core_ml_gets_its_own_order_of_colours_and_names_a_photograph(capsys):
    models = SHARED / "models"
    with np.load(models / "data" / "photos.npz") as photos:
        Image.fromarray(photos["rgb227"][1]).save("p.png")
    command = "run", models / "coreml" / "SqueezeNetInt8LUT.mlmodel", *RUN[2:]
    wanted = np.load(models / "reference" / "SqueezeNetInt8LUT.npz")["output"][1].ravel()
    assert scores(capsys, "--input", "p.png", command=command) == pytest.approx(wanted, abs=0.01)
    assert "leave out" in refusal(capsys, *command, "--input", "p.png", "--normalize", "imagenet")


@pytest.mark.parametrize(
    ("shape", "given"),
    [((1, 3, 8, 8), (8, 8, 3)), (("N", 1, "H", "W"), (9, 7, 3)), (("N", 1, "H", "W"), (9, 7, 1))],
)
def test_a_channels_last_array_is_no_batch(capsys, shape, given):
    write_classifier("m.onnx", shape)
    np.save("x.npy", np.ones(given))
    assert "channels-last" in refusal(capsys, *RUN, "--input", "x.npy")


def test_what_is_refused(capsys):
    Path("cut.png").write_bytes(Path("p.png").read_bytes()[:50])
    Path("two").write_text("a\nb\n")
    for options, message in [
        ("--input cut.png", "cut.png"),
        ("--input p.png --normalize 1/0", "MEAN/DEVIATION"),
        ("--normalize imagenet", "is for pictures"),
        ("--input y=p.png", "no input 'y'"),
        ("--labels two", "has 2 labels"),
    ]:
        assert message in refusal(capsys, *RUN, *options.split())
    write_classifier("m.onnx", (1, 5, 8, 8))
    assert "is not one" in refusal(capsys, *RUN, "--input", "p.png")
