"""Detects that a stage has exited or stalled, and restarts it with exponential backoff."""

import json
import logging
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_islr.daemon.process_group import terminate_process_group
from edge_islr.daemon.timer import Clock
from edge_islr.utils.errors import Failure

STAGES = ("capture", "landmarks", "classifier")

HEARTBEAT_TIMEOUT_S = 4.0
START_TIMEOUT_S = 1800.0  # A Jetson needs many minutes to build its engines.
MIN_STABLE_UPTIME_S = 1.0  # This much uptime resets the count of consecutive failures.
BACKOFF_BASE_S = 0.1
MAX_FAILURES = 8  # The daemon exits after this many consecutive restarts of one stage.

log = logging.getLogger(__name__)


class StageProcess(subprocess.Popen[bytes]):
    _is_suspended = False

    def __init__(self, name: str, runtime_directory: Path, frame_descriptor: int) -> None:
        super().__init__(
            [sys.executable, "-m", "edge_islr.daemon.stages.stage", name],
            stdin=subprocess.PIPE,
            stdout=sys.stderr.fileno(),  # stdout is reserved for results, and libraries may print.
            bufsize=0,
            start_new_session=True,  # Only the supervisor receives the terminal's Ctrl-C.
            pass_fds=[frame_descriptor],
            cwd=runtime_directory,  # In the user's directory, `-m` would import any module found there.
        )
        # A context can exceed the pipe's capacity, and the supervisor must not block on a stalled stage.
        self._writer = ThreadPoolExecutor(1)

    def send_command(self, **command: Any) -> None:
        self._writer.submit(self._write_line, f"{json.dumps(command)}\n".encode())

    def close(self) -> None:
        """Kill the process and its children, and release its pipe."""
        self.kill()
        terminate_process_group(self.pid)
        self._writer.shutdown(cancel_futures=True)
        self.communicate()

    def _write_line(self, line: bytes) -> None:
        assert self.stdin
        with suppress(BrokenPipeError):  # The watchdog detects a dead stage through `poll`.
            while line:
                line = line[self.stdin.write(line) :]

    def is_suspended(self) -> bool:
        """Whether the process is stopped, as by SIGSTOP."""
        with suppress(ChildProcessError):
            if change := os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WCONTINUED | os.WNOHANG):
                self._is_suspended = change.si_code == os.CLD_STOPPED
        return self._is_suspended


@dataclass(eq=False)
class StageWatchdog:
    name: str
    start_process: Callable[[str], StageProcess]
    clock: Clock = time.monotonic
    process: StageProcess | None = None
    restart_count: int = 0
    _failure_count: int = 0
    _is_blocked: bool = False
    _start_time: float = -math.inf
    """When the process was started or, while there is none, when the next one is due."""
    _ready_time: float = math.inf
    _last_heartbeat_time: float = math.inf
    _last_check_time: float = 0.0

    @property
    def is_ready(self) -> bool:
        return self._ready_time < math.inf

    @property
    def pid(self) -> int | None:
        return self.process.pid if self.process else None

    def send_command(self, **command: Any) -> None:
        if self.process:
            self.process.send_command(**command)

    def record_heartbeat(self, *, blocked: bool = False) -> None:
        """Record that the stage is alive. That implies ready, since it sends no report earlier."""
        self._is_blocked = blocked
        self._last_heartbeat_time = self.clock()
        self._ready_time = min(self._ready_time, self._last_heartbeat_time)

    def start_if_due(self) -> None:
        if not self.process and self.clock() >= self._start_time:
            self.process = self.start_process(self.name)
            self._is_blocked = False
            self._start_time = self._last_heartbeat_time = self.clock()

    def detect_fault(self) -> str | None:
        """Return a description of the stage's exit or stall, or None if there is neither."""
        if not self.process:
            return None
        if (status := self.process.poll()) is not None:
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            return f"The {self.name} stage {cause}"
        now = self.clock()
        # If the supervisor itself was suspended, as in a paused container, missing heartbeats are no fault.
        was_suspended = now - self._last_check_time > HEARTBEAT_TIMEOUT_S / 2
        self._last_check_time = now
        if was_suspended or (
            not self.is_ready and not self.process.is_suspended() and now - self._start_time < START_TIMEOUT_S
        ):
            self._last_heartbeat_time = now
        is_stalled = self._is_blocked or now - self._last_heartbeat_time > HEARTBEAT_TIMEOUT_S
        return f"The {self.name} stage stalled" if is_stalled else None

    def schedule_restart(self, fault: str) -> None:
        was_stable = self._last_heartbeat_time - self._ready_time >= MIN_STABLE_UPTIME_S
        self._failure_count = 1 if was_stable else self._failure_count + 1
        self.stop()
        if self._failure_count > MAX_FAILURES:
            raise Failure(f"{fault}, after {MAX_FAILURES} restarts in a row. Check the messages above.")
        self.restart_count += 1
        self._start_time = self.clock() + BACKOFF_BASE_S * (2 ** (self._failure_count - 1) - 1)
        log.warning("%s. Restart number %d.", fault, self.restart_count)

    def stop(self) -> None:
        """Kill the process. A stage has no persistent state, so it needs no graceful shutdown."""
        if self.process:
            self.process.close()
        self.process = None
        self._ready_time = math.inf
