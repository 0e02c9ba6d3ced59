"""The cache of builds: each entry is made once, and is whole or absent."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from openane import Error
from openane.sim import cache
from openane.sim.cache import cached
from testbenches.tools.command_line import refusal


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENANE_CACHE", str(tmp_path))


def test_an_entry_is_made_once_even_by_two_at_a_time():
    made = []

    def make():
        made.append(subprocess.run([sys.executable, "-c", ""]))
        return b"whole"

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: cached("a", make, print), range(2))
    assert (first, len(made), first.read_bytes()) == (second, 1, b"whole")


def test_a_damaged_entry_is_made_again():
    cached("a", lambda: b"whole", print).write_bytes(b"who")
    assert cached("a", lambda: b"again", print).read_bytes() == b"again"


def test_an_interrupted_build_leaves_no_entry():
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("a", interrupted, print)
    assert cached("a", lambda: b"whole", print).read_bytes() == b"whole"


def test_the_least_recently_used_entries_go(monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 2)
    a, b = (cached(name, bytes, print) for name in "ab")
    os.utime(b, (0, 0))
    assert cached("c", bytes, print).exists() and a.exists() and not b.exists()


def test_an_unusable_folder_is_named(monkeypatch, tmp_path, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OPENANE_CACHE", str(tmp_path / "file"))
    assert "set OPENANE_CACHE" in refusal(capsys, "generate", "-o", tmp_path, "--unit", "lut")


def test_two_processes_build_one_entry_once():
    script = "from openane.sim.cache import cached\n"
    script += "cached('a', lambda: print(flush=True) or input().encode(), print)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], bufsize=0, **pipes) as builder:
        builder.stdout.readline()
        entry = cached("a", lambda: b"second", lambda waiting: builder.stdin.write(b"first\n"))
    assert entry.read_bytes() == b"first"


def test_a_full_disk_leaves_no_entry_in_the_cache(tmp_path):

    def fill(path, contents):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        mock.patch.object(Path, "write_bytes", fill),
        pytest.raises(Error, match="No space"),
    ):
        cached("a", lambda: b"whole", print)
    assert {file.name for file in (tmp_path / "builds").iterdir()} <= {"a.lock"}


def test_a_killed_build_does_not_block_or_spoil_the_next():
    script = "import time; from openane.sim.cache import cached\n"
    script += "cached('a', lambda: print(flush=True) or time.sleep(60), print)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as builder:
        builder.stdout.readline()
        builder.kill()
    assert cached("a", lambda: b"whole", print).read_bytes() == b"whole"
