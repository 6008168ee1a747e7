"""Shared fixtures, and the isolation of the tests from the user's own files."""

import fcntl
import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs
import pytest

from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.core.clips import save_clip
from edge_islr.landmarks.networks import NETWORK_SPECS, ensure_onnx_network
from edge_islr.utils.errors import Failure
from edge_islr.utils.files import get_cache_directory, write_atomically
from edge_islr.utils.gc_tuning import raise_gc_threshold
from helpers import RELEASED_DC9E676, ROOT, SUPPORT, find_free_endpoint, run_cli, write_config
from splice import write_video
from synthetic import make_sign_stream, write_dataset

DATA_DIRECTORY = ROOT.parent / "shared" / "data"
DOWNLOAD_DIRECTORY = ROOT / ".test-downloads"
SIGNER_KEY = bytes(32)  # The signer ids in the `model` fixture are keyed with this value.


def pytest_configure(config):
    """Set up the environment of this process and its children. Each xdist worker has its own directories."""
    user_pip_config = platformdirs.user_config_path("pip")
    home = Path(tempfile.mkdtemp(prefix="edge-islr-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    for kind in ("cache", "config", "data"):
        (home / kind / "edge-islr").mkdir(parents=True, mode=0o700)
        os.environ[f"XDG_{kind.upper()}_HOME"] = str(home / kind)
    (home / "data/edge-islr/signer-key").write_bytes(SIGNER_KEY)
    (home / "config/pip").symlink_to(user_pip_config)  # pip reads its index URL from there.
    os.environ["PIP_CACHE_DIR"] = str(DOWNLOAD_DIRECTORY / "pip")
    os.environ["HF_HOME"] = str(DOWNLOAD_DIRECTORY / "huggingface")

    # Process start-up dominates the suite's run time, and is several times slower without cached bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    raise_gc_threshold()
    if "PYTEST_XDIST_WORKER" in os.environ:  # PyTorch's threads busy-wait, which is slow on shared cores.
        os.environ["OMP_NUM_THREADS"] = "1"
    # A shell's background job ignores SIGINT, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def persistent_downloads():
    """Keep the tracker's networks and the ImageNet weights between runs. The rest is temporary."""
    cache_directory = get_cache_directory()
    (DOWNLOAD_DIRECTORY / "networks").mkdir(parents=True, exist_ok=True)
    for path in [DOWNLOAD_DIRECTORY / "networks", *DOWNLOAD_DIRECTORY.glob("*.safetensors")]:
        (cache_directory / path.name).symlink_to(path)
    # One worker downloads while the others wait. Offline, only the tests that need the networks fail.
    with (DOWNLOAD_DIRECTORY / "lock").open("w") as lock, suppress(Failure):
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name in NETWORK_SPECS:
            ensure_onnx_network(name)
    yield
    for path in cache_directory.glob("*.safetensors"):
        if not path.is_symlink():
            write_atomically(DOWNLOAD_DIRECTORY / path.name, path.read_bytes())


@pytest.fixture(scope="session")
def data_directory():
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("needs the real recordings, which are not distributed (see docs/data.md)")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    """A data set of synthetic landmark clips: 3 signs × 3 signers × 4 recordings."""
    return write_dataset(tmp_path_factory.mktemp("synthetic"))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A small convolutional network that release 0.2.0 trained on `synthetic_dataset`.

    The network is 0.4 MB of the file; the rest is the encoder and the metadata. For a ResNet-18, use the
    starter model.
    """
    return Path(
        shutil.copy(RELEASED_DC9E676 / "trained.onnx", tmp_path_factory.mktemp("model") / "señas.onnx")
    )


@pytest.fixture(scope="session")
def int8_model(model, synthetic_dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("int8") / "int8.onnx"
    result = run_cli(
        "calibrate", synthetic_dataset, "--model", model, "--precision", "int8", "--out", path, "--json"
    )
    assert json.loads(result.stdout)["accuracy_after"] == 1 and result.stderr == ""
    return path


@pytest.fixture(scope="session")
def avatar_video(tmp_path_factory):
    """One sign of the starter model, repeated eight times at 15 fps."""
    images = [frame.data for frame in generate_avatar_frames(["barulho"])][::2]
    frames = ((index / 15, image) for index, image in enumerate(images * 8))
    return write_video(tmp_path_factory.mktemp("avatar") / "barulho.mp4", frames)


@pytest.fixture
def write_realtime_config(model, tmp_path):
    """A function that writes the config of a daemon that plays synthetic `labels` in real time."""

    def write(labels, name="live", **settings):
        save_clip(make_sign_stream(labels)[0], tmp_path / f"{name}.npz")
        defaults = {
            "source": f"{name}.npz",
            "realtime": True,
            "model": model,
            "publish": find_free_endpoint(),
        }
        return write_config(tmp_path / f"{name}.yaml", **defaults | settings)

    return write


@pytest.fixture
def isolated_cache(tmp_path, monkeypatch):
    """An empty cache directory, without the persistent downloads."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "edge-islr"


@pytest.fixture
def tiny_network_options(monkeypatch, isolated_cache):
    """Options that train a minimal custom network, for tests of the code around the network."""
    pytest.importorskip("torch")
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT), prepend=os.pathsep)
    return ["--network", "tiny_network:make", "--epochs", 2]
