"""Any text is a list of labels, or is refused."""

import pytest

from openane.formats.labels import read_labels


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", ["-" * 100_000 + "1", "[" * 100_000, "1in nails"], ids=len)
def test_lines_that_trouble_a_parser_are_labels(tmp_path, first):
    (path := tmp_path / "labels.txt").write_text(f"{first}\nlast\n")
    assert read_labels(path) == [first, "last"]
