"""Runs the real daemon for a fixed time, and reports its step timings, CPU use and memory use."""

import math
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from edge_islr.core.config import Config, WebConfig
from edge_islr.daemon.daemon import Daemon, open_daemon
from edge_islr.daemon.stages.stage import HEARTBEAT_INTERVAL_S, POLL_TIMEOUT_S
from edge_islr.utils.errors import CameraUnavailableError, Failure

STEPS = (
    "decode",
    "hop.frames",
    "track",
    *(f"network.{name}" for name in ("detector", "pose", "upper_body", "recrop", "hand", "face")),
    "hop.points",
    "spot",
    "impute",
    "encode",
    "classify",
    "hop.events",
    "capture-to-decision",
    "capture-to-publish",
)


def profile_daemon(config: Config, seconds: float) -> dict[str, Any]:
    """Run a daemon for up to `seconds`, and return its timings, CPU use and memory use.

    It publishes on a private socket, so a daemon in service and its subscribers are unaffected.
    """
    with tempfile.TemporaryDirectory(prefix="edge-islr-", dir="/tmp") as directory:
        overrides = {
            "publish": f"ipc://{directory}/events",
            "keys": None,
            "web": WebConfig(),
            "wait_for_subscriber": False,
        }
        with open_daemon(lambda: config.model_copy(update=overrides)) as daemon:
            return {"tracker": config.tracker.name, **_measure_daemon(daemon, seconds)}


def _measure_daemon(daemon: Daemon, seconds: float) -> dict[str, Any]:
    timings: defaultdict[str, list[float]] = defaultdict(list)
    last_report_times: dict[str, float] = {}

    def add_timings(batch: list[tuple[str, float]]) -> None:
        for step, duration_ms in batch:
            timings[step].append(duration_ms)
            last_report_times[step] = time.monotonic()

    supervisor = daemon.supervisor
    supervisor.on_timings = add_timings
    launch_time = time.monotonic()
    daemon.run(until=lambda: supervisor.epoch is not None)
    if supervisor.epoch is None:
        raise KeyboardInterrupt
    epoch = time.monotonic()
    stages = supervisor.get_status()["stages"]
    processes = {name: psutil.Process(stage["pid"]) for name, stage in stages.items()}
    processes["supervisor"] = psutil.Process()
    initial_cpu_s = {name: _get_cpu_seconds(process) for name, process in processes.items()}
    daemon.run(until=lambda: time.monotonic() > epoch + seconds or bool(supervisor.get_status()["problem"]))
    elapsed_s = time.monotonic() - epoch
    status = supervisor.get_status()
    if status["problem"]:
        raise CameraUnavailableError(status["problem"])
    if any(stage["restarts"] for stage in status["stages"].values()):
        raise Failure(
            "A stage was restarted during profiling, so the measurements are invalid. Run it again."
        )
    usage = {
        name: {
            "cpu_percent": round(100 * (_get_cpu_seconds(process) - initial_cpu_s[name]) / elapsed_s, 1),
            "memory_mb": round(process.memory_info().rss / 1e6),
            "proportional_memory_mb": round(process.memory_full_info().pss / 1e6),
            "peak_memory_mb": get_peak_memory_mb(process.pid),
        }
        for name, process in processes.items()
    }
    flush_deadline = time.monotonic() + HEARTBEAT_INTERVAL_S + POLL_TIMEOUT_S
    while time.monotonic() < flush_deadline:  # The last timings arrive with the next heartbeat.
        supervisor.run_iteration()
    if status["state"] != "ended":
        elapsed_s = last_report_times.get("track", math.inf) - epoch
    frame_count = len(timings["track"])
    return {
        "tracker_backend": status["tracker_backend"],
        "backend": status["backend"],
        "start_seconds": round(epoch - launch_time, 2),
        "seconds": round(elapsed_s, 2),
        "frames": frame_count,
        "fps": round(frame_count / elapsed_s, 1),
        "skipped": status["skipped"],
        "steps": {step: _compute_statistics(timings[step]) for step in STEPS if timings[step]},
        "processes": usage,
        **{
            key: round(sum(process[key] for process in usage.values()), 1)
            for key in ("cpu_percent", "memory_mb", "proportional_memory_mb")
        },
    }


def get_peak_memory_mb(pid: int) -> int:
    """Return the process's peak resident memory, shared libraries included."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 // 10**6


def _get_cpu_seconds(process: psutil.Process) -> float:
    """Return CPU time, including a stage's GStreamer child but excluding the supervisor's stages."""
    processes = [process, *(process.children() if process != psutil.Process() else [])]
    return math.fsum(times.user + times.system for times in map(psutil.Process.cpu_times, processes))


def _compute_statistics(durations_ms: list[float]) -> dict[str, float]:
    p50, p95, p99 = np.percentile(durations_ms, [50, 95, 99]).round(3).tolist()
    mean = round(float(np.mean(durations_ms)), 3)
    return {"calls": len(durations_ms), "mean": mean, "p50": p50, "p95": p95, "p99": p99}
