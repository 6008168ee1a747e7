"""Stages that die or stall, reloads, and systemd notifications."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import numpy as np
import psutil
import pytest

from edge_islr.daemon.supervision.watchdog import MAX_FAILURES, STAGES
from edge_islr.model.model_file import DEFAULT_MODEL_PATH
from helpers import (
    COMMAND,
    has_exited,
    make_metadata_editor,
    read_next_message,
    run_cli,
    run_expecting_error,
    start_process,
    wait_until,
    write_config,
)
from synthetic import LABEL_CYCLE, make_sign_stream

pytestmark = pytest.mark.slow

# test_timeouts.py checks the backoff, which adds up to 25 s, on an injected clock.
COMMAND_WITHOUT_BACKOFF = [
    sys.executable,
    "-c",
    "from edge_islr.daemon.supervision import watchdog; watchdog.BACKOFF_BASE_S = 0; "
    "from edge_islr.cli.main import main; main()",
]


def read_messages_until(daemon, condition):
    messages = [json.loads(daemon.stdout.readline())]
    while not condition(messages[-1]):
        messages.append(json.loads(daemon.stdout.readline()))
    return messages


def is_sign(message):
    return message["topic"] == "sign"


def match_ground_truth(signs):
    """Return the index in LABEL_CYCLE of the interval that holds each event, and check the labels."""
    ground_truth = make_sign_stream(LABEL_CYCLE)[1]
    indices = [
        next(index for index, (_, _, end) in enumerate(ground_truth) if sign["start"] + sign["end"] < 2 * end)
        for sign in signs
    ]
    assert [sign["label"] for sign in signs] == [LABEL_CYCLE[index] for index in indices]
    return indices


def test_each_stage_is_replaced_alone_after_a_kill_or_a_stall_and_no_sign_is_wrong_or_repeated(
    write_realtime_config,
):
    with start_process("run", "--config", write_realtime_config(LABEL_CYCLE), "--jsonl") as daemon:
        messages, restarts = [], Counter()
        for stage, signal_number in [
            *((stage, signal.SIGKILL) for stage in STAGES),
            ("classifier", signal.SIGSTOP),
        ]:
            messages += read_messages_until(daemon, lambda message: message.get("state") == "signing")
            target_pid = messages[-1]["stages"][stage]["pid"]
            messages += read_messages_until(daemon, lambda message: message["topic"] == "partial")
            os.kill(target_pid, signal_number)
            restarts[stage] += 1
            messages += read_messages_until(daemon, lambda message: message.get("state") == "recovering")
            messages += read_messages_until(daemon, is_sign)
            assert has_exited(target_pid)
        status = read_next_message(daemon, "status")
    assert {name: stage["restarts"] for name, stage in status["stages"].items()} == restarts
    signs = list(filter(is_sign, messages))
    assert (np.diff(match_ground_truth(signs)) > 0).all() and [sign["seq"] for sign in signs] == list(
        range(len(signs))
    )


def test_a_stage_that_keeps_dying_ends_the_daemon_with_one_reason(write_realtime_config):
    config = write_realtime_config([None] * 60)
    with start_process("run", "--config", config, "--jsonl", command=COMMAND_WITHOUT_BACKOFF) as daemon:
        read_next_message(daemon, "status", state="resting")
        killed = set()

        def kill_capture_stage():
            with suppress(psutil.Error):
                for child in psutil.Process(daemon.pid).children():
                    if child.cmdline()[-1:] == ["capture"]:
                        child.kill()
                        killed.add(child.pid)
            return daemon.poll() is not None

        wait_until(kill_capture_stage)
        assert daemon.returncode == 1 and len(killed) == MAX_FAILURES + 1
        assert f"after {MAX_FAILURES} restarts in a row" in daemon.stderr.read()


def test_a_reload_loses_no_sign_and_a_bad_one_changes_nothing(write_realtime_config, model, tmp_path):
    served_model = shutil.copy(model, tmp_path / "m.onnx")
    config = write_realtime_config(LABEL_CYCLE, model=served_model)
    settings = json.loads(config.read_text())
    with start_process("run", "--config", config, "--jsonl") as daemon:
        messages = read_messages_until(daemon, lambda message: message["topic"] == "partial")
        make_metadata_editor(training={"note": "another"})(served_model)
        daemon.send_signal(signal.SIGHUP)
        messages += read_messages_until(daemon, lambda message: message.get("reloads", {}).get("accepted"))
        for change, cause in (({"zzz": 1}, "unknown key"), ({"source": "0"}, "source takes a restart")):
            write_config(config, **settings | change)
            assert cause in run_expecting_error("reload", "--publish", settings["publish"])
        write_config(config, **settings)
        make_metadata_editor(labels=["a", "b"])(served_model)
        assert "broken model" in run_expecting_error("reload", "--config", config)
        messages += read_messages_until(
            daemon, lambda message: message.get("reloads", {}).get("refused") == 3
        )
        messages += read_messages_until(daemon, is_sign)
        first, *_, last = (message for message in messages if "model" in message)
        assert first["model"]["sha256"] != last["model"]["sha256"] and last["visit"] == 1
        assert (
            last["stages"]["classifier"]["pid"] == first["stages"]["classifier"]["pid"]
            and not last["skipped"]
        )
        signs = list(filter(is_sign, messages))
        assert match_ground_truth(signs) == list(range(len(signs)))

        # The restarted stage must not read the corrupt file.
        os.kill(last["stages"]["classifier"]["pid"], signal.SIGKILL)
        read_next_message(daemon, "status", state="recovering")
        assert match_ground_truth([read_next_message(daemon, "sign")])


def test_install_model_lists_the_changed_labels_swaps_under_a_daemon_and_rolls_back(
    write_realtime_config, model, tmp_path
):
    served_model = shutil.copy(model, tmp_path / "m.onnx")
    config = write_realtime_config([None] * 40, model=served_model)
    broken = tmp_path / "broken.onnx"
    broken.write_bytes(DEFAULT_MODEL_PATH.read_bytes()[:5000])
    assert "no earlier model" in run_expecting_error("install-model", "--rollback", "--config", config)
    assert "truncated" in run_expecting_error("install-model", broken, "--config", config)
    assert (
        "removed: olá, sim"
        in run_cli("install-model", DEFAULT_MODEL_PATH, "--config", config, "--dry-run").stdout
    )
    assert served_model.read_bytes() == model.read_bytes()
    with start_process("run", "--config", config, "--jsonl") as daemon:
        read_next_message(daemon, "status", state="resting")
        update = json.loads(run_cli("install-model", DEFAULT_MODEL_PATH, "--config", config, "--json").stdout)
        assert update["reloaded"] and update["removed"] == ["olá", "sim"] and len(update["added"]) == 19
        assert "uses it now" in run_cli("install-model", "--rollback", "--config", config).stdout
        assert json.loads(run_cli("status", "--config", config, "--json").stdout)["model"]["labels"] == [
            "maçã",
            "olá",
            "sim",
        ]
    assert served_model.read_bytes() == model.read_bytes()


def test_systemd_gets_ready_after_warm_up_and_keepalives_only_while_frames_arrive(
    write_realtime_config, abstract_socket_name, monkeypatch
):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{abstract_socket_name}")
        systemd.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{abstract_socket_name}")
        monkeypatch.setenv("WATCHDOG_USEC", "600000")

        def receive_until(line):
            return list(iter(lambda: systemd.recv(999).decode(), line))

        with start_process("run", "--config", write_realtime_config(LABEL_CYCLE), "--jsonl") as daemon:
            early = receive_until("READY=1")
            assert "WATCHDOG=1" not in early and any(
                line.startswith("EXTEND_TIMEOUT_USEC=") for line in early
            )
            stages = read_next_message(daemon, "status", state="signing")["stages"]
            os.kill(stages["landmarks"]["pid"], signal.SIGSTOP)
            assert "WATCHDOG=1" in receive_until("STATUS=stalled")
            assert receive_until("STATUS=recovering") == []
            assert "WATCHDOG=1" in receive_until("STATUS=watching")
            label = read_next_message(daemon, "sign")["label"]
            daemon.terminate()
            receive_until("STOPPING=1")
            assert label not in daemon.communicate()[1]


def test_lines_for_the_journal_carry_its_priorities(tmp_path, monkeypatch):
    with (tmp_path / "journal").open("w") as journal:
        monkeypatch.setenv("JOURNAL_STREAM", "{0.st_dev}:{0.st_ino}".format(os.fstat(journal.fileno())))
        subprocess.run([*COMMAND, "recognize", "gone.npz", "gone.npz"], stderr=journal)
    assert (tmp_path / "journal").read_text() == "<3>gone.npz: no such file. Check the path.\n"


def test_a_wall_clock_that_jumps_by_years_restarts_nothing(write_realtime_config, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        f"import os, time; real = time.time\n"
        f"time.time = lambda: real() - 1.5e9 * (not os.path.exists('{tmp_path}/set'))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with start_process("run", "--config", write_realtime_config(LABEL_CYCLE), "--jsonl") as daemon:
        messages = read_messages_until(daemon, is_sign)
        (tmp_path / "set").touch()
        messages += read_messages_until(
            daemon, lambda message: is_sign(message) and message["time"] > messages[0]["time"] + 1e9
        )
        status = read_next_message(daemon, "status")
    signs = list(filter(is_sign, messages))
    assert match_ground_truth(signs) == list(range(len(signs))) and not any(
        stage["restarts"] for stage in status["stages"].values()
    )
