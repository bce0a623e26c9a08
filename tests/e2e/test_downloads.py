"""Hub names are downloaded by huggingface_hub, here from a small hub on the loopback interface."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tiny_models import random_tokens, tiny_model

COMMIT = "a" * 40


@pytest.fixture
def hub(tmp_path, monkeypatch, with_python):
    """Serves the model tiny/llama. Gives its folder, and the names of the fetched files."""
    folder, fetched = tiny_model(tmp_path / "served"), []
    (folder / "pytorch_model.bin").write_bytes(b"unwanted")
    files = {path.name: path.read_bytes() for path in folder.iterdir()}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if "/tree/" in self.path:
                listing = [
                    {
                        "type": "file",
                        "path": name,
                        "size": len(x),
                        "oid": hashlib.sha1(x).hexdigest(),
                    }
                    for name, x in files.items()
                ]
            else:
                listing = {
                    "id": "tiny/llama",
                    "sha": COMMIT,
                    "siblings": [{"rfilename": name} for name in files],
                }
            body = files.get(self.path.rpartition("/")[2], json.dumps(listing).encode())
            self.send_response(200 if "/tiny/llama" in self.path else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())
            if "/resolve/" in self.path:
                fetched.append(self.path.rpartition("/")[2])

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in "HF_HUB_CACHE", "HF_HUB_OFFLINE":
            monkeypatch.delenv(name, raising=False)
        yield folder, fetched
        server.shutdown()


def test_only_what_a_command_needs_is_fetched_and_only_once(meshwright, hub):
    folder, fetched = hub
    meshwright.explain("Qwen/Qwen3-8B")
    assert (
        meshwright.explain("tiny/llama")["parameters"] == meshwright.explain(folder)["parameters"]
    )
    assert fetched == ["config.json"]
    inputs = {"input_ids": random_tokens(1, 4)}
    for _ in range(2):
        assert (
            meshwright.run("tiny/llama", inputs=inputs)["logits"]
            == meshwright.run(folder, inputs=inputs)["logits"]
        ).all()
    assert fetched == ["config.json", "model.safetensors"]


def test_a_name_that_the_hub_lacks_is_refused(meshwright, hub):
    meshwright.fails(
        "explain",
        "tiny/alpaca",
        match="'tiny/alpaca' is not a file or a folder, and cannot be downloaded",
    )
