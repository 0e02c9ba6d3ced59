"""`hf:` names, only ever against a server of the test's own."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from testbenches.stimulus.shared import SHARED, needs_shared
from testbenches.tools.command_line import refusal, write_classifier
from tests.cli.external_weights import with_external_weights

COMMIT = "1" * 40


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Hub(BaseHTTPRequestHandler):
    """Serves the folder `repository` as the repository `we/net`."""

    def do_HEAD(self):
        path, root = self.path.partition("?")[0], Path("repository")
        file = root / path.split("/", 5)[-1]
        body, problem = b"", None if "/we/net/" in path else "RepoNotFound"
        if "/tree/" in path:
            files = (each for each in root.rglob("*") if each.is_file())
            entries = [(str(x.relative_to(root)), x.stat().st_size) for x in files]
            listing = [{"type": "file", "path": x, "size": n, "oid": COMMIT} for x, n in entries]
            body = json.dumps(listing).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": "we/net", "sha": COMMIT}).encode()
        elif file.is_file():
            body = file.read_bytes()
        else:
            problem = problem or "EntryNotFound"
        self.send_response(404 if problem else 200)
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        for name, value in (
            headers | {"Content-Length": len(body), "X-Error-Code": problem}
        ).items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def from_hub(tmp_path):
    """Runs a command in a process of its own, since the client reads its address only once."""
    (tmp_path / "repository" / "onnx").mkdir(parents=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: x for name, x in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "*"}
        environment |= {"HF_HOME": str(tmp_path / "home"), "OPENANE_CACHE": str(tmp_path / "cache")}
        environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "*"}

        def run(*arguments, **more):
            command = [sys.executable, "-m", "openane", *arguments]
            done = subprocess.run(command, env=environment | more, capture_output=True, text=True)
            return done.returncode, done.stdout + done.stderr

        yield run
        server.shutdown()


@pytest.mark.ci
def test_a_model_its_weights_and_its_labels_come_from_the_hub(from_hub):
    write_classifier("repository/onnx/c.onnx")
    with_external_weights("repository/onnx/m.onnx")
    Path("repository/config.json").write_text(
        '{"id2label": {"0": "red", "1": "lime", "2": "blue"}}'
    )
    status, text = from_hub("run", "hf:we/net/onnx/c.onnx", "--backend", "golden")
    assert status == 0 and "lime" in text, text
    for more in ({}, {"HF_HUB_OFFLINE": "1"}):
        status, text = from_hub("estimate", "hf:we/net/onnx/m.onnx", **more)
        assert status == 0 and "Dearest" in text, text
    for name, message in [("we/net/no.onnx", "has no no.onnx"), ("we/no/m.onnx", "no repository")]:
        status, text = from_hub("estimate", f"hf:{name}")
        assert status == 2 and message in text, text


@needs_shared
@pytest.mark.ci
def test_a_package_comes_from_the_hub(from_hub):
    shutil.copytree(SHARED / "models/coreml/resnet8_fp16.mlpackage", "repository/r.mlpackage")
    status, text = from_hub("estimate", "hf:we/net/r.mlpackage")
    assert status == 0 and "Dearest" in text, text


@pytest.mark.parametrize("name", ["hf:m.onnx", "hf:we/m.onnx", "hf:we/net/../../m.onnx"])
def test_a_name_that_is_not_the_hubs(capsys, name):
    assert "hf:OWNER/REPOSITORY/PATH" in refusal(capsys, "estimate", name)
