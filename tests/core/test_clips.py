import zipfile

import numpy as np
import pytest

from edge_islr.core.clips import load_clip, save_clip
from edge_islr.core.skeleton import HAND_NAMES, POSE, POSE_NAMES, RIGHT_HAND
from edge_islr.utils.errors import BadInput, Failure
from edge_islr.utils.files import has_valid_checksum, write_atomically, write_with_checksum
from edge_islr.utils.terminal import escape_control_characters
from synthetic import make_sign_clip


def test_clip_round_trips_through_npz(tmp_path):
    clip = make_sign_clip("olá")
    save_clip(clip, tmp_path / "ação.npz")
    loaded = load_clip(tmp_path / "ação.npz")
    np.testing.assert_array_equal(loaded.xy, clip.xy)
    assert (loaded.t == clip.t).all() and loaded.size == clip.size


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"xy": np.zeros((2, 75, 2))}, "shape"),
        ({"xy": np.full((2, 543, 2), 300.0)}, "not pixels"),
        ({"xy": np.full((2, 543, 2), np.inf)}, "fractions"),
        ({"xy": np.zeros((0, 543, 2)), "t": []}, "0 frames"),
        ({"xy": np.array([{}, {}])}, "pickle"),
        ({"t": [1, 1]}, "rising"),
        ({"t": ["a", "b"]}, "numbers"),
        ({"size": [0, 480]}, "width and height"),
        ({"size": None}, "lacks size"),
    ],
)
def test_malformed_clip_is_rejected_with_its_cause(tmp_path, overrides, cause):
    arrays = {"xy": np.zeros((2, 543, 2)), "t": [0, 1], "size": [640, 480], "extra": 1} | overrides
    np.savez(tmp_path / "c.npz", **{key: value for key, value in arrays.items() if value is not None})
    with pytest.raises(BadInput, match=cause):
        load_clip(tmp_path / "c.npz")


@pytest.mark.slow
def test_corrupted_clip_raises_only_bad_input(tmp_path):
    path = tmp_path / "c.npz"
    rng = np.random.default_rng(0)
    save_clip(make_sign_clip("sim").slice_time(0, 0.1), path)
    original = path.read_bytes()
    rejected_count = 0
    for _ in range(500):
        corrupted = bytearray(original)
        corrupted[rng.choice([rng.integers(len(original)), -rng.integers(300)])] = rng.integers(256)
        path.write_bytes(corrupted)
        try:
            load_clip(path)
        except BadInput:
            rejected_count += 1
    assert rejected_count > 200


def test_clip_over_the_uncompressed_size_limit_is_rejected_before_reading(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_islr.core.clips.MAX_UNPACKED_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "c.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xy.npy", bytes(2 << 20))
    with pytest.raises(BadInput, match="unpacks to more"):
        load_clip(tmp_path / "c.npz")


@pytest.mark.parametrize(("header_fps", "expected_fps"), [(15, 15), (240, 240), (1000, 30)])
def test_pose_file_landmarks_map_to_skeleton_rows(tmp_path, caplog, header_fps, expected_fps):
    pose_format = pytest.importorskip("pose_format")
    from pose_format.numpy import NumPyPoseBody
    from pose_format.pose_header import PoseHeader, PoseHeaderComponent, PoseHeaderDimensions

    clip = make_sign_clip("olá")
    parts = {
        "POSE_LANDMARKS": POSE_NAMES,
        "RIGHT_HAND_LANDMARKS": HAND_NAMES,
        "POSE_WORLD_LANDMARKS": POSE_NAMES,
    }
    components = [
        PoseHeaderComponent(
            name, [landmark_name.upper() for landmark_name in landmark_names], [(0, 1)], [(0, 0, 0)], "XYC"
        )
        for name, landmark_names in parts.items()
    ]
    pixels = (
        np.concatenate([clip.xy[:, POSE], clip.xy[:, RIGHT_HAND], clip.xy[:, POSE] * 9], 1)[:, None]
        * clip.size
    )
    body = NumPyPoseBody(header_fps, np.nan_to_num(pixels), (~np.isnan(pixels[..., 0])).astype(float))
    path = tmp_path / "c.pose"
    with path.open("wb") as file:
        pose_format.Pose(PoseHeader(0.2, PoseHeaderDimensions(*clip.size, 0), components), body).write(file)

    loaded = load_clip(path)
    np.testing.assert_allclose(loaded.xy[:, POSE.start :], clip.xy[:, POSE.start :], atol=1e-6)
    assert np.isnan(loaded.xy[:, : POSE.start]).all()
    assert loaded.t == pytest.approx(np.arange(len(clip.t)) / expected_fps)
    assert (f"{header_fps} fps" in caplog.text) == (header_fps != expected_fps)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(BadInput, match="truncated"):
        load_clip(path)


def test_failed_write_keeps_the_old_content_and_leaves_no_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "f", b"old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(Failure, match="No space left"):
        write_atomically(tmp_path / "f", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_truncated_or_missing_cache_file_fails_its_checksum(tmp_path):
    write_with_checksum(tmp_path / "f", b"content")
    assert has_valid_checksum(tmp_path / "f") and not has_valid_checksum(tmp_path / "g")
    (tmp_path / "f").write_bytes((tmp_path / "f").read_bytes()[:-1])
    assert not has_valid_checksum(tmp_path / "f")


def test_control_characters_are_escaped():
    assert escape_control_characters("maçã\nerror: \x1b[2J") == r"maçã\nerror: \x1b[2J"


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8"])
@pytest.mark.parametrize("order", "CF")
def test_multi_chunk_clip_loads_in_any_dtype_and_memory_order(tmp_path, monkeypatch, dtype, order):
    monkeypatch.setattr("edge_islr.core.clips.CHUNK_FRAMES", 7)
    clip = make_sign_clip("sim")
    xy = clip.xy.astype(dtype, order=order)
    np.savez(tmp_path / "c.npz", xy=xy, t=clip.t, size=clip.size)
    np.testing.assert_array_equal(load_clip(tmp_path / "c.npz").xy, xy.astype(np.float32))
