"""A report on this machine that its owner can send to the project.

It holds allowlisted fields only: no user or host name, path, address, label, model name or image.
"""

import math
import os
import platform
import re
import statistics
import timeit
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import onnx
import psutil

from edge_islr.core.config import Config, Precision, is_pipeline, is_rtsp
from edge_islr.inference import cuda, onnxruntime, tensorrt_loader
from edge_islr.inference.backend import load_networks
from edge_islr.inference.parity import compute_relative_rms_error, read_validation_inputs
from edge_islr.inference.tensorrt import get_engine_precision
from edge_islr.landmarks.networks import NETWORK_SPECS, ensure_onnx_network
from edge_islr.model.model_file import read_model
from edge_islr.service.doctor import Finding, can_open, get_group_name, list_required_devices
from edge_islr.utils.errors import Failure

PACKAGES = (
    *("edge-islr", "numpy", "av", "opencv-python-headless", "onnx", "onnxruntime", "openvino"),
    *("cuda-bindings", "tensorrt", "tensorrt-rtx-cu13-libs"),
)
MACHINE_FILES = {
    "board": Path("/proc/device-tree/model"),
    "jetson_linux": tensorrt_loader.JETSON_RELEASE_PATH,
    "power_mode": Path("/var/lib/nvpmodel/status"),
    "cores_present": Path("/sys/devices/system/cpu/present"),
    "cores_online": Path("/sys/devices/system/cpu/online"),
}
GROUPS = ("root", "video", "render")  # Any other group may be named after a person.
QUOTED_CHECKS = ("gpu", "tensorrt")  # The other checks' messages name the user's files, camera or room.
TIMED_CALLS = 20


def make_report(config: Config | None, findings: Sequence[Finding]) -> dict[str, Any]:
    """Return the report. With no valid `config`, it has only the machine, the versions and the checks."""
    report = {
        "machine": _describe_machine(),
        "versions": _get_versions(),
        "checks": {finding.check: finding.level for finding in findings},
        "messages": {
            finding.check: _redact_paths(finding.message)
            for finding in findings
            if finding.check in QUOTED_CHECKS
        },
    }
    if config is None:
        return report
    kind = (
        "pipeline" if is_pipeline(config.source) else "rtsp" if is_rtsp(config.source) else config.source_kind
    )
    return report | {
        "settings": {"source": kind, "backend": config.backend, "precision": config.precision},
        "permissions": _describe_permissions(config),
        "networks": {name: _describe_network(name, config) for name in ("classifier", *NETWORK_SPECS)},
    }


def _describe_machine() -> dict[str, Any]:
    fields = {
        "architecture": platform.machine(),
        "kernel": platform.release(),
        "libc": " ".join(platform.libc_ver()),
        "memory_mib": psutil.virtual_memory().total >> 20,
    }
    for name, path in MACHINE_FILES.items():
        with suppress(OSError):
            fields[name] = path.read_text(errors="replace").partition("\n")[0].strip("\0 ")
    return fields


def _get_versions() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _describe_permissions(config: Config) -> dict[str, Any]:
    devices = {}
    for device in list_required_devices(config):
        group = get_group_name(device.stat().st_gid)
        # A link such as /dev/v4l/by-id/... holds the camera's serial number, and its target does not.
        devices[str(device.resolve())] = {
            "group": group if group in GROUPS else "another",
            "mode": f"{device.stat().st_mode & 0o777:o}",
            "can_open": can_open(device),
        }
    groups = {get_group_name(gid) for gid in [os.getegid(), *os.getgroups()]}
    return {"groups": [group for group in GROUPS if group in groups], "devices": devices}


def _describe_network(name: str, config: Config) -> dict[str, Any]:
    """Run one network as the daemon would, and compare it with ONNX Runtime if that is installed."""
    is_model = name == "classifier"
    try:
        path = (
            read_model(config.served_model).path
            if is_model
            else ensure_onnx_network(name, config.tracker.networks)
        )
    except Failure:
        return {"error": "Its file cannot be read."}
    try:
        return _benchmark_network(path, config, config.precision if is_model else config.tracker_precision)
    except Failure as error:
        return {"error": _redact_paths(str(error).replace(path.name, name))}


def _benchmark_network(path: Path, config: Config, precision: Precision) -> dict[str, Any]:
    model = onnx.load(path)
    (network,), backend = load_networks([path], config.backend, precision)
    inputs = read_validation_inputs(model)
    error = math.inf
    if onnxruntime.is_installed():
        error = compute_relative_rms_error(network, onnxruntime.load_network(path), inputs)
    durations_s = timeit.repeat(lambda: network(inputs[0]), number=1, repeat=TIMED_CALLS)
    return {
        "runtime": backend.runtime,
        "reason": _redact_paths(backend.reason.replace(path.name, "this network")),
        "precision": (
            get_engine_precision(path, precision, cuda.get_gpu_name())
            if backend.runtime == "tensorrt"
            else None
        ),
        "disagreement": round(error, 6) if math.isfinite(error) else None,
        "latency_ms": round(statistics.median(durations_s) * 1e3, 3),
    }


def _redact_paths(message: str) -> str:
    """Redact absolute paths. A path may contain spaces, so the match extends to the next colon."""
    return re.sub(r"(?<![\w/])/[^:]*", "(a path)", message)
