"""Puts a simulator library that was built differently in the place of the real one."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from openane.isa.config import CONFIGS
from openane.sim import devices
from openane.sim.build import simulator_library
from testbenches.stimulus.shared import ROOT

CONFIG = CONFIGS["small"]
FILES = ["testbenches/system", "tests/runtime", "tests/timing", "tests/silicon", "tests/demo"]
CHOSEN = "(small or rtl) and not (m1 or medium or odd- or ulx3s or golden- or planted)"
"""Tests have their configuration or their backend in their names."""


def library_of(verilog, config=CONFIG):
    """A simulator of this text of the engine."""
    with tempfile.TemporaryDirectory(prefix="openane-") as folder:
        (file := Path(folder, "altered.v")).write_text(verilog)
        return simulator_library(config, None, print, verilog=file)


@contextmanager
def substituted(library, config=CONFIG):
    """Make `Engine("rtl", config)` use `library`, in this process.

    A test that asks for any other simulator says nothing about this one, and is skipped.
    """

    def chosen(wanted, trace_format, progress):
        if wanted != config or trace_format:
            pytest.skip("it needs another simulator than the substitute")
        return library

    with mock.patch.object(devices, "simulator_library", chosen):
        yield


def run_tests(*options):
    """Run the project's own tests of the `small` RTL. Returns pytest's exit status."""
    files = [str(ROOT / name) for name in FILES]
    with mock.patch.dict(os.environ, OPENANE_NO_SKIPS=""):  # those of other simulators must skip
        return pytest.main(["-q", "-p", "no:cacheprovider", "-k", CHOSEN, *options, *files])
