from importlib.metadata import version

import pytest

from helpers import RELEASED, find_free_endpoint, run_cli

pytestmark = pytest.mark.slow


def test_version_prints_the_installed_version():
    assert run_cli("--version").stdout == f"edge-islr {version('edge-islr')}\n"


def test_run_without_gpu_logs_cpu_and_not_cuda(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    log = run_cli(
        "run", "--source", RELEASED / "takes/maria/sim-01.npz", "--publish", find_free_endpoint()
    ).stderr
    assert "run on the CPU" in log and "CUDA" not in log and "TensorRT" not in log
