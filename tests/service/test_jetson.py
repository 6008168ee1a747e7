"""Jetson-specific behaviour, with a fake camera and fake system files."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from edge_islr.capture.sources import read_source_frames
from edge_islr.core.config import Config
from edge_islr.core.config_file import load_config
from edge_islr.inference import tensorrt_loader
from edge_islr.landmarks.networks import NETWORK_SPECS
from edge_islr.service import doctor
from edge_islr.service.installing import plan_installation
from edge_islr.service.paths import InstallPaths
from edge_islr.service.unit import render_unit
from edge_islr.utils.errors import CameraUnavailableError, Failure
from helpers import (
    COMMAND,
    ROOT,
    SUPPORT,
    find_free_endpoint,
    has_exited,
    needs_gstreamer,
    read_next_message,
    run_cli,
    start_process,
    wait_until,
)

pytestmark = pytest.mark.slow

CSI_CONFIG = load_config(ROOT / "configs/jetson.yaml")
MOUNT_NAMESPACE_COMMAND = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


@pytest.fixture
def argus_directory(tmp_path, monkeypatch):
    """Return the directory that simulates the Jetson's /tmp, and put the fake launcher first on PATH."""
    launcher = tmp_path / "gst-launch-1.0"
    directory = tmp_path / "tmp"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{SUPPORT}/argus_launcher.py" "$@"\n')
    launcher.chmod(0o755)
    directory.mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("ARGUS_DIRECTORY", str(directory))
    monkeypatch.chdir(directory)  # A relative path keeps the socket's name short.
    return directory


@contextmanager
def run_fake_nvargus():
    """Simulate nvargus-daemon, which recreates its socket at each start."""
    Path("argus_socket").unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("argus_socket")
        server.listen(64)
        yield


def build_mount_commands(unit, directory):
    """Return shell commands that do to `directory` what the unit has systemd do to /tmp."""
    if "\nPrivateTmp=yes" not in unit:
        return "true"
    bound = re.findall(r"^Bind\w*Paths=-?/tmp/(argus_socket)", unit, re.MULTILINE)
    binds = (
        f"touch {directory}/{name} && mount --no-canonicalize --bind {name} {directory}/{name}"
        for name in bound
    )
    return " && ".join([f"mount -t tmpfs none {directory}", *binds])


def test_service_waits_for_argus_survives_its_restart_and_releases_the_camera(argus_directory):
    if subprocess.run([*MOUNT_NAMESPACE_COMMAND, "true"], capture_output=True).returncode:
        pytest.skip("needs permission to create a mount namespace")
    unit = render_unit(CSI_CONFIG, InstallPaths(), [])
    assert "\nReadWritePaths=/tmp\n" in unit
    assert "\nPrivateTmp=yes" in render_unit(Config(), InstallPaths(), [])
    service = [
        *MOUNT_NAMESPACE_COMMAND,
        f'{build_mount_commands(unit, shlex.quote(str(argus_directory)))} && exec "$@"',
        "sh",
        *COMMAND,
    ]
    with start_process(
        "run", "--source", CSI_CONFIG.source, "--publish", find_free_endpoint(), "--jsonl", command=service
    ) as daemon:
        assert "(No cameras available)" in read_next_message(daemon, "status", state="no_camera")["problem"]
        with run_fake_nvargus():
            read_next_message(daemon, "status", state="nobody")
        read_next_message(daemon, "status", state="no_camera")
        with run_fake_nvargus():
            assert read_next_message(daemon, "status", state="nobody")["stages"]["capture"]["restarts"] == 0
            assert (argus_directory / "camera-in-use").exists()
            daemon.terminate()
            assert daemon.wait() == 0 and not (argus_directory / "camera-in-use").exists()


def test_camera_is_released_when_the_stage_or_the_supervisor_is_killed(argus_directory):
    run = "run", "--source", CSI_CONFIG.source, "--publish", find_free_endpoint(), "--jsonl"
    with run_fake_nvargus(), start_process(*run) as daemon:
        capture = read_next_message(daemon, "status", state="nobody")["stages"]["capture"]["pid"]
        (first,) = psutil.Process(capture).children()
        os.kill(capture, signal.SIGKILL)
        restarted_pid = capture
        while restarted_pid == capture:
            restarted_pid = read_next_message(daemon, "status", state="nobody")["stages"]["capture"]["pid"]
        (second,) = psutil.Process(restarted_pid).children()
        daemon.kill()
        wait_until(lambda: has_exited(first.pid) and has_exited(second.pid))
    assert not (argus_directory / "camera-in-use").exists()


def test_closing_the_frame_iterator_releases_the_camera(argus_directory):
    with run_fake_nvargus():
        frames = read_source_frames(CSI_CONFIG)
        assert next(frames).size == (64, 48) and (argus_directory / "camera-in-use").exists()
        frames.close()
    assert not (argus_directory / "camera-in-use").exists()


@needs_gstreamer
def test_live_pipeline_that_ends_raises_camera_unavailable():
    with pytest.raises(CameraUnavailableError, match="has ended its stream"):
        list(read_source_frames(Config(source="videotestsrc is-live=true ! identity eos-after=3")))


@pytest.fixture
def on_jetson(tmp_path, monkeypatch):
    (tmp_path / "nv_tegra_release").write_text("# R36 (release), REVISION: 4.3\n")
    monkeypatch.setattr(tensorrt_loader, "JETSON_RELEASE_PATH", tmp_path / "nv_tegra_release")


def test_installation_on_a_jetson_fails_if_the_venv_hides_tensorrt(on_jetson, monkeypatch):
    monkeypatch.setattr(tensorrt_loader, "MODULES", ("hidden_tensorrt",))
    prepare = plan_installation(Config(), InstallPaths(), [])[0]
    with pytest.raises(Failure, match="--system-site-packages"):
        prepare.action()


def test_doctor_names_the_group_of_the_render_device(on_jetson, tmp_path, monkeypatch):
    device = tmp_path / "renderD128"
    device.symlink_to(os.devnull)
    monkeypatch.setattr(doctor, "JETSON_DEVICES", str(tmp_path / "renderD*"))
    monkeypatch.setattr(doctor, "can_open", lambda path: path != device)
    finding = next(f for f in doctor.run_checks(lambda: Config(source="avatar")) if f.check == "permissions")
    assert finding.level == "failed" and str(device) in finding.message
    assert f"usermod -aG {device.group()} " in finding.message


def test_report_measures_each_network_and_contains_no_personal_data(model, tmp_path):
    named_model = tmp_path / "maria-silva.onnx"
    named_model.write_bytes(model.read_bytes())
    source = tmp_path / "joana-at-home.mp4"
    path = tmp_path / "report.json"
    run_cli(
        "doctor",
        "--report",
        path,
        "--model",
        named_model,
        "--source",
        source,
        "--publish",
        find_free_endpoint(),
        status=1,
    )
    text = path.read_text()
    report = json.loads(text)
    assert report["checks"]["camera"] == "failed" and report["machine"]["cores_online"]
    assert {"python", "numpy", "onnxruntime"} <= set(report["versions"]) and "groups" in report["permissions"]
    assert list(report["networks"]) == ["classifier", *NETWORK_SPECS]
    assert all(n["latency_ms"] > 0 and n["disagreement"] >= 0 for n in report["networks"].values())
    assert report["networks"]["classifier"]["disagreement"] < 0.1
    assert not re.search(rf"maria|joana|\\u00e7|127\.0|{tmp_path.name}|{re.escape(sys.prefix)}/", text)
