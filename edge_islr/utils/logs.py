"""Logging to stderr, one line for each record."""

import logging
import os
import re
import sys
import syslog
import time

from tqdm import tqdm

from edge_islr.utils.terminal import escape_control_characters

MAX_DEDUPLICATED_LINES = 1000
REPEAT_INTERVAL_S = 600.0

_PRIORITIES = {logging.INFO: syslog.LOG_INFO, logging.WARNING: syslog.LOG_WARNING}
_PASSWORD_PATTERN = re.compile(
    r"(?<=://)\S*(?=@)|(?:(?<=-pw=)|(?<=password=)|(?<=pwd=)|(?<=token=))[^\s&]+", re.I
)


def redact_passwords(text: str) -> str:
    """Mask the passwords in text that may quote a URL or a GStreamer pipeline."""
    return _PASSWORD_PATTERN.sub("***", text)


class _DeduplicatingHandler(logging.Handler):
    """Suppresses a line repeated within REPEAT_INTERVAL_S, as in a batch or with a failing camera."""

    def __init__(self) -> None:
        super().__init__()
        self._last_write_times: dict[str, float] = {}
        self._uses_journal = _is_stderr_journal()

    def emit(self, record: logging.LogRecord) -> None:
        if self._uses_journal:
            prefix = f"<{_PRIORITIES.get(record.levelno, syslog.LOG_ERR)}>"
        else:
            prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        line = prefix + escape_control_characters(redact_passwords(record.getMessage()))
        now = time.monotonic()
        if line in self._last_write_times and now - self._last_write_times[line] < REPEAT_INTERVAL_S:
            return
        self._last_write_times[line] = now
        if len(self._last_write_times) > MAX_DEDUPLICATED_LINES:
            del self._last_write_times[next(iter(self._last_write_times))]
        tqdm.write(line, sys.stderr, nolock=True)  # tqdm writes the line above any progress bar.


def _is_stderr_journal() -> bool:
    """Whether stderr is the journal stream, which systemd identifies by its device and inode."""
    stream = os.environ.get("JOURNAL_STREAM")
    return bool(stream) and stream == f"{os.fstat(2).st_dev}:{os.fstat(2).st_ino}"


def start_logging() -> None:
    for package in ("edge_islr", "edge_islr_train"):
        logger = logging.getLogger(package)
        logger.handlers = [_DeduplicatingHandler()]
        logger.propagate = False
        logger.setLevel(logging.INFO)
