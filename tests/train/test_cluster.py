"""A real Dask scheduler and two workers on loopback."""

import json
import sys
from contextlib import ExitStack

import pytest

from helpers import find_free_endpoint, run_cli, start_process, wait_until
from splice import write_video
from synthetic import generate_moving_frames

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow


def start_dask(program, *arguments):
    command = [sys.executable, "-m", f"distributed.cli.dask_{program}"]
    loopback_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return start_process(*arguments, *loopback_options, command=command)


@pytest.fixture
def cluster(tiny_network_options, monkeypatch):
    monkeypatch.setenv("DASK_LOGGING__DISTRIBUTED", "error")
    address = find_free_endpoint()
    with ExitStack() as stack:
        stack.enter_context(start_dask("scheduler", "--port", address.rpartition(":")[2]))
        workers = [
            stack.enter_context(start_dask("worker", address, "--nthreads", 1, "--no-nanny", "--name", n))
            for n in "01"
        ]
        client = stack.enter_context(distributed.Client(address, timeout=60))
        client.wait_for_workers(2, timeout=60)
        yield address, client, workers


def test_folds_and_extraction_finish_on_a_cluster_that_loses_a_worker(
    cluster, synthetic_dataset, tiny_network_options, tmp_path, isolated_cache, monkeypatch
):
    address, client, workers = cluster
    arguments = [
        "evaluate",
        synthetic_dataset,
        "--protocol",
        "nested-lopo",
        *tiny_network_options[:2],
        "--epochs",
        30,
        "--json",
    ]
    with start_process(*arguments, "--cluster", address) as process:
        wait_until(
            lambda: any((isolated_cache / "folds").glob("*.npz")) and all(client.processing().values()), 120
        )
        workers[0].kill()
        output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors

    (tmp_path / "videos").mkdir()
    write_video(tmp_path / "videos/a.mp4", generate_moving_frames(3))
    run_cli("extract", tmp_path / "videos", "--out", tmp_path / "clips", "--cluster", address)
    assert (tmp_path / "clips/a.npz").exists()

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    assert json.loads(output)["runs"] == json.loads(run_cli(*arguments).stdout)["runs"]


def test_an_unreachable_scheduler_is_reported_with_its_address(synthetic_dataset, tiny_network_options):
    address = find_free_endpoint()
    assert (
        f"No Dask scheduler answers at {address}"
        in run_cli("evaluate", synthetic_dataset, "--protocol", "lopo", "--cluster", address, status=2).stderr
    )
