"""The `extract` command: errors, incremental runs, parallelism and interruption."""

import os
import signal
from itertools import islice

import numpy as np
import psutil
import pytest

from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.core.clips import load_clip, save_clip
from helpers import has_exited, run_cli, run_expecting_error, start_process, wait_until, write_config
from splice import write_video
from synthetic import generate_moving_frames, make_sign_clip

pytestmark = pytest.mark.slow


@pytest.fixture
def videos(tmp_path):
    for name in ("maçã/1.mp4", "maçã/1.mkv", "sim/1.mp4"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(tmp_path / "in" / name, generate_moving_frames(4))
    return tmp_path / "in"


def get_modification_times(directory):
    return {
        path.relative_to(directory).as_posix(): path.stat().st_mtime_ns for path in directory.glob("**/*.npz")
    }


def test_an_invalid_file_is_reported_and_a_rerun_extracts_only_outdated_clips(videos, tmp_path):
    output_directory = tmp_path / "out"
    (videos / "sim/2.mp4").write_bytes(b"")
    result = run_cli("extract", videos, "--out", output_directory, status=2)
    assert result.stderr.count("sim/2.mp4 is empty") == 1 and "3/3" in result.stderr
    rows = ["path,label,signer", "maçã/1.mkv.npz,maçã,", "maçã/1.mp4.npz,maçã,", "sim/1.npz,sim,"]
    assert (output_directory / "manifest.csv").read_text(encoding="utf-8").splitlines() == rows
    clip = load_clip(output_directory / "sim/1.npz")
    assert (clip.tracker, clip.size, len(clip.t)) == ("fast", (160, 120), 4) and np.isnan(clip.xy).all()

    before = get_modification_times(output_directory)
    write_video(videos / "sim/2.mp4", generate_moving_frames(4))
    write_video(videos / "sim/1.mp4", generate_moving_frames(6))
    (output_directory / "maçã/1.mkv.npz").write_bytes(b"damaged")
    run_cli("extract", videos, "--out", output_directory)
    assert [
        name for name, mtime in get_modification_times(output_directory).items() if before.get(name) == mtime
    ] == ["maçã/1.mp4.npz"]
    assert (
        len(get_modification_times(output_directory)) == 4
        and len(load_clip(output_directory / "sim/1.npz").t) == 6
    )


def test_a_video_whose_signer_is_outside_the_region_is_skipped(tmp_path):
    save_clip(make_sign_clip("sim"), tmp_path / "in/sim.npz")
    frames = [(frame.t, frame.data) for frame in islice(generate_avatar_frames(["banco"]), 6)]
    write_video(tmp_path / "in/banco.mp4", frames)
    output_directory = tmp_path / "out"
    arguments = ["extract", tmp_path / "in", "--out", output_directory, "--jobs", 1, "--config"]

    config = write_config(tmp_path / "narrow.yaml", camera={"region": {"right": 0.1}})
    assert "banco.mp4 is skipped, since `camera.region`" in run_cli(*arguments, config, status=2).stderr
    assert list(get_modification_times(output_directory)) == ["sim.npz"]
    assert "banco" not in (output_directory / "manifest.csv").read_text()

    run_cli(*arguments, write_config(tmp_path / "wide.yaml", camera={"region": {"right": 0.9}}))
    assert np.isfinite(load_clip(output_directory / "banco.npz").xy).any()


def test_an_unrelated_manifest_is_never_overwritten(videos):
    (videos / "manifest.csv").write_text("path,label\nsim/1.mp4,yes\n")
    assert "would be lost" in run_expecting_error("extract", videos, "--out", videos)


def test_clips_do_not_depend_on_the_number_of_jobs(data_directory, tmp_path):
    rows = "".join(f"{data_directory}/arsl10/u01/{name}-01.mp4,{name}\n" for name in ("go", "hi", "you"))
    (tmp_path / "manifest.csv").write_text(f"path,label\n{rows}")
    for jobs in "12":
        run_cli("extract", tmp_path, "--out", tmp_path / jobs, "--jobs", jobs)
    assert len(get_modification_times(tmp_path / "1")) == 3
    for name in get_modification_times(tmp_path / "1"):
        np.testing.assert_array_equal(
            load_clip(tmp_path / "1" / name).xy, load_clip(tmp_path / "2" / name).xy
        )


def test_sigint_stops_the_workers_and_keeps_completed_clips(tmp_path):
    video = write_video(tmp_path / "0.mp4", generate_moving_frames(100)).read_bytes()
    for index in range(1, 200):
        (tmp_path / f"{index}.mp4").write_bytes(video)
    with start_process("extract", tmp_path, "--out", tmp_path / "out") as process:
        wait_until(lambda: get_modification_times(tmp_path / "out"))
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) != 0 and "Traceback" not in process.stderr.read()
    wait_until(lambda: all(has_exited(child.pid) for child in children))
    assert all(len(load_clip(path).t) == 100 for path in (tmp_path / "out").glob("*.npz"))
