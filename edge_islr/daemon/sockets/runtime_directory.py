"""Each daemon's private socket directory, whose name is derived from its public endpoint."""

import errno
import hashlib
import os
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

from edge_islr.utils.errors import Failure
from edge_islr.utils.files import lock_path

SERVICE_BASE = Path("/run/edge-islr")
"""The unit's RuntimeDirectory. A service has a /tmp of its own, where no command would find it."""


def _get_base_directory() -> Path:
    if SERVICE_BASE.is_dir() and SERVICE_BASE.stat().st_uid == os.getuid():
        return SERVICE_BASE
    # TMPDIR and XDG_RUNTIME_DIR are avoided: they differ between a shell and cron, and can be too long for a
    # socket's path.
    base = Path(f"/tmp/edge-islr-{os.getuid()}")
    base.mkdir(mode=0o700, exist_ok=True)
    if base.lstat().st_uid != os.getuid() or base.lstat().st_mode & 0o077:
        raise Failure(f"{base} is not private to this user. Remove it.")
    return base


def get_runtime_directory(endpoint: str) -> Path:
    return _get_base_directory() / hashlib.sha256(os.fsencode(endpoint)).hexdigest()[:16]


def list_active_directories(endpoint: str | None = None) -> list[Path]:
    """List the runtime directories of this user's running daemons. For root, the services' are included."""
    bases = {_get_base_directory(), *([SERVICE_BASE] if os.access(SERVICE_BASE, os.W_OK) else [])}
    directories = (directory for base in bases for directory in base.iterdir())
    return sorted(
        directory
        for directory in directories
        if is_listening(directory / "control")
        and (not endpoint or directory.name == get_runtime_directory(endpoint).name)
    )


def is_listening(path: Path) -> bool:
    """Whether a process accepts connections there. A killed one leaves its socket's file behind."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(
            False
        )  # The backlog of a stopped daemon fills up, and would then block indefinitely.
        return probe.connect_ex(str(path)) in (0, errno.EAGAIN)


def is_deleted(endpoint: str) -> bool:
    """Whether the file of an ipc socket is gone. Open connections still work then, but new ones fail."""
    return not os.path.exists(endpoint.removeprefix("ipc://"))


class RuntimeDirectory:
    """Locks one endpoint's runtime directory. The kernel releases the lock if the daemon is killed."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._lock = ExitStack()
        self.path = self._acquire_lock()

    def restore_if_deleted(self) -> None:
        """Recreate the directory if it was deleted, for example by a /tmp cleaner."""
        if not self._is_locked_directory():
            self._lock.close()
            self._acquire_lock()

    def close(self) -> None:
        if self._is_locked_directory():
            shutil.rmtree(self.path, ignore_errors=True)
        self._lock.close()

    def _is_locked_directory(self) -> bool:
        try:
            return os.path.samestat(self.path.stat(), os.fstat(self._descriptor))
        except OSError:
            return False

    def _acquire_lock(self) -> Path:
        directory = get_runtime_directory(self._endpoint)
        self._descriptor = -1
        directory.mkdir(mode=0o700, exist_ok=True)
        try:
            self._descriptor = self._lock.enter_context(lock_path(directory, wait=False))
        except BlockingIOError as error:
            raise Failure(
                f"{self._endpoint} is already in use by another edge-islr. "
                "Stop it, or choose another with --publish."
            ) from error
        return directory
