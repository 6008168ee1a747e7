"""Which landmarks are stored, with which permissions, and for how long."""

import os
import shutil
import time

import numpy as np
import pytest

from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.core.clips import load_clip, save_clip
from edge_islr.core.skeleton import FACE
from helpers import RELEASED, run_cli, run_expecting_error
from splice import write_video
from synthetic import make_sign_stream

pytestmark = pytest.mark.slow


def has_face(path):
    return not np.isnan(load_clip(path).xy[:, FACE]).all()


def is_private(directory):
    return not any(path.stat().st_mode & 0o077 for path in [directory, *directory.rglob("*")])


@pytest.fixture
def videos(tmp_path):
    (tmp_path / "videos/barulho").mkdir(parents=True)
    frames = list(generate_avatar_frames(["barulho"]))[::4]
    write_video(tmp_path / "videos/barulho/1.mp4", ((frame.t, frame.data) for frame in frames))
    return tmp_path / "videos"


def test_recordings_are_private_and_a_recipe_that_needs_the_face_rejects_them(tiny_network_options, tmp_path):
    source = tmp_path / "s.npz"
    save_clip(make_sign_stream(["olá", "sim"])[0], source)
    run_cli("record", tmp_path / "data", "olá", "sim", "--signer", "a", "--takes", 1, "--source", source)
    assert is_private(tmp_path / "data") and not has_face(tmp_path / "data/a/sim-01.npz")
    assert "--keep-face" in run_expecting_error(
        "train", tmp_path / "data", "--recipe", "paper", "--out", tmp_path / "m"
    )


def test_extract_keeps_the_face_only_when_asked(videos, tmp_path):
    run_cli("extract", videos, "--out", tmp_path / "out")
    assert is_private(tmp_path / "out") and not has_face(tmp_path / "out/barulho/1.npz")
    run_cli("extract", videos, "--out", tmp_path / "out", "--keep-face")
    assert has_face(tmp_path / "out/barulho/1.npz")


def test_cached_clips_are_private_have_no_face_and_expire(videos, tmp_path, monkeypatch):
    from edge_islr.landmarks.networks import ensure_onnx_network

    cache = tmp_path / "cache/edge-islr"
    shutil.copytree(ensure_onnx_network("pose").parent, cache / "networks")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))
    run_cli("evaluate", videos)
    (cached,) = (cache / "clips").rglob("*.npz")
    assert is_private(cache / "clips") and not has_face(cached)
    os.utime(cached, (time.time() - 8 * 24 * 3600,) * 2)
    run_cli("evaluate", RELEASED / "takes")
    assert not cached.exists()
