"""ONNX's own node tests, for every operation that we claim."""

import onnx
import pytest

from openane.compiler.frontends.onnx_reader import ALL_OPERATIONS as OPERATIONS
from openane.compiler.frontends.onnx_sequences import SEQUENCE_OPERATIONS
from tests.compiler.node_cases import PAGE, PASSED, cases, outcomes, page

WITHOUT_TESTS = {"ImageScaler", *(kind for kind in OPERATIONS if "." in kind)}
TESTED_ELSEWHERE = {"IsInf", "IsNaN", "Range", *SEQUENCE_OPERATIONS}
"""ONNX's tests of these have a NaN, a sequence, or a size that depends on the data."""


@pytest.mark.ci
@pytest.mark.parametrize("kind", sorted(OPERATIONS.keys() - WITHOUT_TESTS - TESTED_ELSEWHERE))
def test_operation(kind):
    if kind not in cases():
        pytest.skip(f"onnx {onnx.__version__} has no test of {kind}")
    assert PASSED in outcomes(kind).values()


@pytest.mark.ci
def test_the_manual_has_these_results():
    text = PAGE.read_text()
    if f"onnx {onnx.__version__} " not in text:
        pytest.skip("the page was made with another release of onnx")
    assert text == page(), "run python -m tests.compiler.node_cases"
