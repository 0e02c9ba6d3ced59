"""A file that is no program, or a damaged one, runs or gets one of our errors."""

import struct
from contextlib import suppress

import numpy as np
import pytest

import openane
from openane import InputError
from openane.formats.containers import parse
from testbenches.stimulus.shared import SHARED, needs_shared, published_program

ANEC = pytest.param("conv1x1_3x3ch.anec", marks=needs_shared)


def apples(name):
    is_anec = name.endswith(".anec")
    return (
        SHARED / "programs" / "apple" / name if is_anec else published_program(name)
    ).read_bytes()


@pytest.mark.parametrize("contents", [b"", b"hello", bytes(5000), b"\xcf\xfa\xed\xfe" + bytes(99)])
def test_a_foreign_file_is_refused(tmp_path, contents):
    (tmp_path / "p.hwx").write_bytes(contents)
    with pytest.raises(InputError, match=r"p\.hwx: (the file is empty|it is not a \.hwx)"):
        openane.load(tmp_path / "p.hwx")


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "missing.hwx"):
        with pytest.raises(InputError, match="cannot read"):
            openane.load(path)


def test_another_chips_program_is_refused():
    with pytest.raises(InputError, match=r"another chip .*subtype 5"):
        parse(struct.pack("<8I", 0xBEEFFACE, 0x80, 5, 2, 0, 0, 0x200000, 0))


@pytest.mark.parametrize("name", ["sigmoid77", "concat16400", ANEC])
def test_a_truncated_file_is_refused_or_lost_nothing(name):
    contents = apples(name)
    whole, refused = parse(contents), 0
    for length in [*range(64), *range(64, len(contents), 97)]:
        try:
            assert parse(contents[:length]) == whole
        except InputError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("name", ["fc_3to2_bias", ANEC])
def test_a_damaged_file_runs_or_gets_one_of_our_errors(name):
    contents, rng, ran = apples(name), np.random.default_rng(0), 0
    words = np.flatnonzero(np.frombuffer(contents, "<u4", len(contents) // 4))
    for _ in range(300):
        damaged = bytearray(contents)
        damaged[4 * rng.choice(words) + rng.integers(4)] ^= 1 << rng.integers(8)
        with suppress(openane.Error), openane.Engine("golden") as engine:
            program = parse(bytes(damaged))
            engine.run(program, {each.name: np.ones(each.shape) for each in program.inputs})
            ran += 1
    assert 0 < ran < 300
