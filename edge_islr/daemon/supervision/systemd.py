"""Notifications to systemd: see sd_notify(3). Nothing is sent unless NOTIFY_SOCKET is set."""

import os
import socket
import time
from contextlib import suppress

from edge_islr.daemon.timer import Clock, IntervalTimer

MAX_KEEPALIVE_INTERVAL_S = 1.0
START_TIMEOUT_EXTENSION_S = 30


class Notifier:
    def __init__(self, clock: Clock = time.monotonic) -> None:
        # The variable is removed so that the stages do not inherit it.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watchdog_timeout_s = int(os.environ.get("WATCHDOG_USEC") or 10**9) / 1e6
        self._keepalive_timer = IntervalTimer(min(MAX_KEEPALIVE_INTERVAL_S, watchdog_timeout_s / 3), clock)
        self._is_ready = False
        self._status = ""

    def update(self, *, started: bool, healthy: bool, status: str) -> None:
        """Report readiness and health. `systemctl status` shows `status`, so it must not reveal presence."""
        if started and not self._is_ready:
            self._is_ready = True
            self.send_notification("READY=1")
        if status != self._status:
            self._status = status
            self.send_notification(f"STATUS={status}")
        if healthy and self._keepalive_timer.try_restart():
            self.send_notification(
                "WATCHDOG=1" if started else f"EXTEND_TIMEOUT_USEC={START_TIMEOUT_EXTENSION_S * 10**6}"
            )

    def send_notification(self, line: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.sendto(line.encode(), socket.MSG_DONTWAIT, self._address)
