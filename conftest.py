"""With OPENANE_NO_SKIPS set, as in CI, a test that skips fails instead."""

import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("OPENANE_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"may not be skipped here: {report.longrepr}"
    return report
