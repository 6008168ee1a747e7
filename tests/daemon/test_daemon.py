"""The real processes and sockets, on synthetic landmark clips."""

import json
import os
import signal
import socket

import psutil
import pytest

from edge_islr.core.clips import save_clip
from edge_islr.daemon.sockets.runtime_directory import get_runtime_directory, is_listening
from helpers import (
    SUBSCRIBER,
    find_free_endpoint,
    has_exited,
    parse_json_lines,
    parse_sign_events,
    read_next_message,
    run_cli,
    run_expecting_error,
    start_process,
    wait_until,
)
from splice import write_video
from synthetic import generate_moving_frames, make_sign_stream

pytestmark = pytest.mark.slow

LABELS = ["olá", "maçã", "maçã", "sim"]


@pytest.fixture
def build_run_arguments(model, tmp_path):
    """A function that returns the arguments of a `run` on a clip of `labels`, and its endpoint."""

    def build_arguments(labels, endpoint=None):
        endpoint = find_free_endpoint() if endpoint is None else endpoint
        source = tmp_path / f"vídeo {len(labels)}.npz"
        save_clip(make_sign_stream(labels)[0], source)
        return ["run", "--source", source, "--model", model, "--publish", endpoint, "--jsonl"], endpoint

    return build_arguments


def test_a_plain_subscriber_gets_every_sign_with_the_documented_fields(build_run_arguments):
    arguments, endpoint = build_run_arguments(LABELS)
    with start_process(endpoint, command=SUBSCRIBER) as subscriber:
        run_cli(*arguments, "--wait-for-subscriber")
        events = [json.loads(subscriber.stdout.readline()) for _ in LABELS]
    assert [event["label"] for event in events] == LABELS
    assert [event["seq"] for event in events] == [0, 1, 2, 3]
    for event, (_, start, end) in zip(events, make_sign_stream(LABELS)[1], strict=True):
        assert start < event["start"] < event["end"] <= event["at"] < end
        assert (event["v"], event["visit"], event["run"]) == (1, 1, events[0]["run"])
        assert event["top"][0] == [event["label"], event["confidence"]]
        assert event["latency_ms"] > 0 and event["time"] > 1e9


def test_a_file_gives_the_same_events_on_every_run_and_in_real_time(build_run_arguments):
    arguments, _ = build_run_arguments(LABELS[:2])
    first = parse_sign_events(run_cli(*arguments))
    assert len(first) == 2
    assert (
        first
        == parse_sign_events(run_cli(*arguments))
        == parse_sign_events(run_cli(*arguments, "--realtime"))
    )


def test_listen_prints_the_signs(build_run_arguments):
    arguments, endpoint = build_run_arguments(LABELS)
    with start_process("listen", "--publish", endpoint) as listener:
        run_cli(*arguments, "--wait-for-subscriber")
        assert [listener.stdout.readline().split()[2] for _ in LABELS] == LABELS


def test_status_names_three_live_processes_that_do_not_load_torch(build_run_arguments):
    arguments, endpoint = build_run_arguments([None] * 40)
    with start_process(*arguments, "--realtime") as daemon:
        read_next_message(daemon, "status", state="resting")
        health = json.loads(run_cli("status", "--json", "--publish", endpoint).stdout)
        pids = [health["stages"][name]["pid"] for name in ("capture", "landmarks", "classifier")]
        assert sorted(pids) == sorted(child.pid for child in psutil.Process(daemon.pid).children())
        assert health["model"]["labels"] == ["maçã", "olá", "sim"]
        assert "resting" in run_cli("status", "--publish", endpoint).stdout
        for pid in (daemon.pid, *pids):
            assert not any("torch" in region.path for region in psutil.Process(pid).memory_maps())
    assert "No edge-islr is running" in run_expecting_error("status", "--publish", endpoint, status=1)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_process_or_socket(build_run_arguments, signal_number, ipc_path):
    arguments, endpoint = build_run_arguments([None] * 40, f"ipc://{ipc_path}")
    with start_process(*arguments, "--realtime") as daemon:
        stages = read_next_message(daemon, "status")["stages"].values()
        assert ipc_path.is_socket()
        os.killpg(daemon.pid, signal_number)
        assert daemon.wait(30) == 0
        assert "Traceback" not in daemon.stderr.read()
    assert not any(psutil.pid_exists(stage["pid"]) for stage in stages)
    assert not ipc_path.exists() and not get_runtime_directory(endpoint).exists()


def test_a_killed_supervisor_leaves_no_process_or_shared_memory_and_the_next_start_works(build_run_arguments):
    arguments, endpoint = build_run_arguments([None] * 40)
    with start_process(*arguments, "--realtime") as daemon:
        stages = read_next_message(daemon, "status", state="resting")["stages"]
        regions = psutil.Process(stages["capture"]["pid"]).memory_maps(False)
        shared_paths = [region.path for region in regions if "ws" in region.perms.replace("-", "")]
        # A memfd is anonymous, so it cannot outlive its processes.
        assert shared_paths and all(path.startswith("/memfd:") for path in shared_paths)
        os.kill(stages["landmarks"]["pid"], signal.SIGSTOP)  # Even a stopped stage must exit.
    wait_until(lambda: all(has_exited(stage["pid"]) for stage in stages.values()))
    assert len(parse_sign_events(run_cli(*build_run_arguments(LABELS, endpoint)[0]))) == len(LABELS)


def test_a_second_daemon_is_rejected_and_the_first_is_unaffected(build_run_arguments):
    arguments, endpoint = build_run_arguments(LABELS)
    with start_process(*arguments, "--wait-for-subscriber") as first:
        wait_until(lambda: is_listening(get_runtime_directory(endpoint) / "control"))
        assert "already in use" in run_expecting_error(*arguments, status=1)
        with start_process(endpoint, command=SUBSCRIBER):
            assert read_next_message(first, "sign")["label"] == LABELS[0]
            assert first.wait(30) == 0


def test_a_port_that_another_program_holds_is_named(build_run_arguments):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments, endpoint = build_run_arguments(LABELS, f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        assert f"{endpoint}: address already in use" in run_expecting_error(*arguments, status=1)


def test_a_file_at_an_ipc_path_is_not_replaced(build_run_arguments, ipc_path):
    ipc_path.write_text("user data")
    assert "already in use" in run_expecting_error(*build_run_arguments(LABELS, f"ipc://{ipc_path}")[0])
    assert ipc_path.read_text() == "user data"


@pytest.mark.parametrize(
    ("source", "cause"),
    [("97", "no camera at /dev/video97"), ("/dev/null", "not a camera"), ("gone.mp4", "no such file")],
)
def test_a_source_that_does_not_work_gets_one_message(model, source, cause):
    result = run_cli("run", "--source", source, "--model", model, "--publish", find_free_endpoint(), status=2)
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("Fetching")]
    assert cause in line


def test_a_video_without_a_person_goes_through_every_stage_and_gives_no_sign(model, tmp_path):
    video = write_video(tmp_path / "sala vazia.mp4", generate_moving_frames(20))
    messages = parse_json_lines(
        run_cli("run", "--source", video, "--model", model, "--publish", find_free_endpoint(), "--jsonl")
    )
    assert {message["topic"] for message in messages} == {"status"}
    assert [message["seq"] for message in messages] == list(range(len(messages)))
    assert "nobody" in [message["state"] for message in messages]
    assert (messages[-1]["state"], messages[-1]["frames"], messages[-1]["skipped"]) == ("ended", 20, 0)
