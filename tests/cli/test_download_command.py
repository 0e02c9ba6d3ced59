"""`openane download`, only ever against a server or a closed port of the test's own."""

import hashlib
import json
import shlex
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from openane.formats import downloads
from openane.formats.hwx_writer import write_hwx
from openane.isa.files import cache_folder
from openane.isa.layers import elementwise_task, one_task_program
from openane.sim import tools
from testbenches.stimulus import shared
from testbenches.stimulus.shared import SHARED, needs_shared, published_program
from testbenches.tools.command_line import openane, refusal
from testbenches.tools.simulators import need

BUILDS = cache_folder() / "builds"
REAL = downloads.PROGRAMS
COPY = write_hwx(one_task_program(elementwise_task((1, 1, 1, 4))))
OURS = downloads.Published(
    "copy", "us/here/0/copy.hwx", len(COPY), hashlib.sha256(COPY).hexdigest(), "x", {"x": 3}, "3"
)


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        contents = self.server.files.get(self.path.removeprefix("/"))
        self.send_response(404 if contents is None else 200)
        self.end_headers()
        self.wfile.write(contents or b"")

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENANE_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(downloads, "PROGRAMS", (OURS,))
    return tmp_path / "my cache" / downloads.FOLDER


@pytest.fixture
def mirror():
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.asked = {OURS.source: COPY}, []
        server.command = ("download", "--mirror", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run_as_printed(capsys, mirror, output, backend="golden"):
    done = openane(capsys, *mirror.command)
    assert done.status == 0, done.err
    assert done.out.endswith(f"{downloads.CREDIT}\n")
    [line] = [each for each in done.out.splitlines() if each.startswith("  openane run ")]
    done = openane(capsys, *shlex.split(line)[1:], "--backend", backend, "--output", output)
    assert done.status == 0, done.err
    return np.load(output).ravel().tolist()


def test_a_program_is_fetched_once_and_again_if_damaged(capsys, mirror, folder, tmp_path):
    for _ in range(2):
        assert run_as_printed(capsys, mirror, tmp_path / "y.npy") == [3] * 4
    assert mirror.asked == [f"/{OURS.source}"]
    (folder / "copy.hwx").write_bytes(COPY[::-1])
    (folder / "copy.npz").write_bytes(b"damaged")
    assert run_as_printed(capsys, mirror, tmp_path / "y.npy") == [3] * 4


@pytest.mark.parametrize(
    ("served", "message"),
    [(COPY[::-1], "SHA-256"), (COPY[:-1], "SHA-256"), (COPY + b"\0", "SHA-256"), (None, "404")],
    ids=["other", "short", "long", "missing"],
)
def test_anything_else_is_not_kept(capsys, mirror, folder, served, message):
    mirror.files[OURS.source] = served
    assert message in refusal(capsys, *mirror.command)
    assert not folder.exists()


@pytest.mark.parametrize("is_silent", [False, True])
def test_no_network_is_one_line(capsys, monkeypatch, is_silent):
    monkeypatch.setattr(downloads, "SILENT_SECONDS", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_silent:
            port.listen()
        address = f"http://127.0.0.1:{port.getsockname()[1]}"
        [line] = refusal(capsys, "download", "--mirror", address).splitlines()
    assert line.startswith(f"openane: cannot reach {address} (")


def test_without_the_reference_material_a_test_skips_until_the_download(
    capsys, mirror, monkeypatch, folder, tmp_path
):
    monkeypatch.setattr(shared, "SHARED", tmp_path / "none")
    monkeypatch.setattr(shared, "PROGRAMS", (OURS,))
    monkeypatch.setattr(shared, "_DOWNLOADED", folder)
    with pytest.raises(pytest.skip.Exception, match="openane download"):
        published_program(OURS.name)
    assert openane(capsys, *mirror.command).status == 0
    assert published_program(OURS.name).read_bytes() == COPY


def test_a_mirror_is_a_web_address(capsys):
    assert "is not like https://" in refusal(capsys, "download", "--mirror", "folder")


@pytest.mark.parametrize("program", REAL, ids=lambda each: each.name)
def test_a_published_program_gives_what_is_promised_on_the_rtl(
    capsys, mirror, monkeypatch, tmp_path, program
):
    mirror.files[program.source] = published_program(program.name).read_bytes()
    monkeypatch.setattr(downloads, "PROGRAMS", (program,))
    need(tools.VERILATOR, tools.COMPILER)
    BUILDS.mkdir(parents=True, exist_ok=True)
    (tmp_path / "my cache").mkdir()
    (tmp_path / "my cache" / "builds").symlink_to(BUILDS)  # or each would build a simulator
    y = run_as_printed(capsys, mirror, tmp_path / "y.npy", "rtl")
    promised = float(program.gives.split()[0].rstrip(","))
    last = [3] * 16 if "3 in the last 16" in program.gives else []
    assert y == pytest.approx([promised] * (len(y) - len(last)) + last, abs=5e-6)


@needs_shared
def test_the_list_is_every_whole_file_under_the_mit_licence():
    entries = json.loads((SHARED / "programs" / "manifest.json").read_text())["programs"]
    assert {(each.source, each.sha256) for each in REAL} == {
        ("{repo}/{commit}/{path}".format(**each["source"]), each["sha256"])
        for each in entries
        if each["file"].startswith("apple/") and each["source"]["licence"] == "MIT"
    }
