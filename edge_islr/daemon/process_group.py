"""Terminates a stage together with its children, such as GStreamer, an engine's builder or pip."""

import os
import signal
import time
from contextlib import suppress

import psutil

GRACE_PERIOD_S = 3.0  # Between SIGINT and SIGKILL.
POLL_INTERVAL_S = 0.01


def terminate_process_group(leader: int) -> None:
    """Kill the process group of `leader`, after its other members have had time to handle SIGINT.

    A GStreamer pipeline that is killed outright can leave a Jetson's camera unusable.
    """
    member_pids = [pid for pid in psutil.pids() if pid != leader and _is_running_in_group(pid, leader)]
    for pid in member_pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGINT)
            os.kill(pid, signal.SIGCONT)
    deadline = time.monotonic() + GRACE_PERIOD_S
    while any(_is_running_in_group(pid, leader) for pid in member_pids) and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_S)
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def _is_running_in_group(pid: int, leader: int) -> bool:
    try:
        return os.getpgid(pid) == leader and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False
