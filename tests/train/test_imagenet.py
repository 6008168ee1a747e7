"""The download of the ImageNet weights, from a local HTTP server that HF_ENDPOINT points to."""

import hashlib
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("huggingface_hub")
pytestmark = pytest.mark.slow

WEIGHTS = b"weights" * 1000
# The hub's client reads its environment variables on import, so each load needs its own process.
SCRIPT = f"""
import sys
from edge_islr.utils.errors import Failure
from edge_islr_train.training import imagenet

imagenet.SHA256 = {hashlib.sha256(WEIGHTS).hexdigest()!r}
imagenet.TIMEOUT_S = float(sys.argv[1])
try:
    sys.stdout.buffer.write(imagenet.load_imagenet_weights())
except Failure as error:
    sys.exit(str(error))
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_paths.append(self.path)
        fault = self.server.fault
        if fault == "timeout":
            self.rfile.read(1)  # Blocks until the client disconnects.
            return
        self.send_response(404 if fault == "not found" else 200)
        self.send_header("Content-Length", str(len(WEIGHTS) + (fault == "truncated")))
        self.end_headers()
        self.wfile.write(WEIGHTS[::-1] if fault == "corrupt" else WEIGHTS)


@pytest.fixture
def hub(isolated_cache, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.request_paths = []
        server.fault = None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def load_weights(timeout_s=30):
    return subprocess.run([sys.executable, "-c", SCRIPT, str(timeout_s)], capture_output=True, timeout=120)


def test_weights_are_downloaded_once_and_again_if_the_cache_is_corrupt(hub, isolated_cache):
    assert load_weights().stdout == load_weights().stdout == WEIGHTS
    assert hub.request_paths == ["/timm/resnet18.tv_in1k/resolve/main/model.safetensors"]
    (path,) = isolated_cache.iterdir()
    path.write_bytes(WEIGHTS[:-1])
    result = load_weights()
    assert result.stdout == path.read_bytes() == WEIGHTS and b"is damaged" in result.stderr


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("not found", "404"),
        ("corrupt", "wrong SHA-256"),
        ("truncated", "IncompleteRead"),
        ("timeout", "timed out"),
    ],
)
def test_a_failed_download_reports_cause_and_fix_and_caches_nothing(hub, isolated_cache, fault, cause):
    hub.fault = fault
    message = load_weights(0.2 if fault == "timeout" else 30).stderr.decode()
    assert message.startswith("Cannot fetch the ImageNet weights") and cause in message
    assert f"save it as {isolated_cache}" in message and not list(isolated_cache.glob("*"))


def test_offline_mode_sends_no_request_and_uses_the_hub_client_cache(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert b"HF_HUB_OFFLINE is set" in load_weights().stderr
    repository = tmp_path / "hub/models--timm--resnet18.tv_in1k"
    for name, content in {"refs/main": b"abc", "snapshots/abc/model.safetensors": WEIGHTS}.items():
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_bytes(content)
    assert load_weights().stdout == WEIGHTS and not hub.request_paths
