"""An output is written whole or not at all, and never over an input."""

import pytest

from openane import InputError
from openane.isa.files import atomic_path, check_outputs


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "y.npz").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_outputs_are_checked_ahead(tmp_path):
    (read := tmp_path / "x.npy").touch()
    (link := tmp_path / "link.npy").symlink_to(read)
    for outputs, message in [
        ([link], "also reads"),
        ([tmp_path / "a", tmp_path / "a"], "also reads or writes"),
        ([tmp_path], "not a regular file"),
        ([tmp_path / "no" / "y.npz"], "folder does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            check_outputs(outputs, [read])
