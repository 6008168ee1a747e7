"""Input file validation, atomic writes, file locks and the cache directory."""

import fcntl
import hashlib
import os
import secrets
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from edge_islr.utils.errors import BadInput, Failure, summarize_error

MAX_LINE_LENGTH = 1_000_000
PRIVATE_MODE = 0o600  # Secrets and recordings of people are readable only by their owner.
SECRET_BYTES = 32

_cleaned_directories: set[Path] = set()
_held_locks: set[tuple[int, int, int]] = set()  # Thread id, device and inode.


def get_cache_directory() -> Path:
    """Return the directory for reproducible data: networks, engines, clips and folds."""
    return platformdirs.user_cache_path("edge-islr")


def require_file(path: Path, max_bytes: int | None = None) -> None:
    """Raise BadInput unless `path` is a readable, non-empty regular file of at most `max_bytes`."""
    if not path.exists():
        raise BadInput(f"{path}: no such file. Check the path.")
    if not path.is_file():
        raise BadInput(f"{path} is not a file. Name a file, not a directory or a device.")
    if not os.access(path, os.R_OK):
        raise BadInput(f"{path}: permission denied. Give this user read access.")
    size = path.stat().st_size
    if size == 0:
        raise BadInput(f"{path} is empty (0 bytes). Copy or save it again.")
    if max_bytes is not None and size > max_bytes:
        raise BadInput(f"{path} is too large: {size:,} bytes, and the limit is {max_bytes:,} bytes.")


def compute_file_fingerprint(path: Path) -> str:
    """Return the file's size and modification time, as a cache key."""
    return f"{path.stat().st_size}-{path.stat().st_mtime_ns}"


def read_text(path: Path, max_bytes: int) -> str:
    require_file(path, max_bytes)
    return "".join(iter_text_lines(path))


def iter_text_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(MAX_LINE_LENGTH):
                if len(line) == MAX_LINE_LENGTH:
                    raise BadInput(
                        f"{path} has a line that is too large: the limit is {MAX_LINE_LENGTH:,} characters."
                    )
                yield line
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it again with the UTF-8 encoding.") from error


def require_writable(path: Path) -> None:
    """Raise BadInput if `path` cannot be written. Call it before a long job whose output is `path`."""
    if path.is_dir():
        raise BadInput(f"{path} is a directory. Give a file name.")
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise BadInput(f"Cannot write {path}: {directory} is not a writable directory.")


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write `data` so that after a crash or a full disk, `path` has its old content or all of `data`."""
    with stage_file(path, data, mode) as temporary_path:
        temporary_path.replace(path)


@contextmanager
def stage_file(path: Path, data: bytes, mode: int = 0o666) -> Iterator[Path]:
    """Yield a hidden sibling of `path` that contains `data`. It is deleted on exit, unless it was renamed.

    It gets no permission that an existing `path` lacks. With PRIVATE_MODE, new directories are private too.
    """
    try:
        create_directory(path.parent, private=mode == PRIVATE_MODE)
        mode &= path.stat().st_mode if path.exists() else 0o777
        with create_temporary_path(
            path.parent, lambda new_path: new_path.touch(mode | 0o200, exist_ok=False)
        ) as temporary_path:
            with temporary_path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            yield temporary_path
    except OSError as error:
        raise Failure(f"Cannot write {path}: {summarize_error(error)}.") from error


def read_optional_bytes(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


@dataclass(frozen=True)
class FileChange:
    """A file's content before and after a change. None means no file, or for `before`, content not kept."""

    path: Path
    before: bytes | None
    after: bytes | None

    @property
    def is_applied(self) -> bool:
        return read_optional_bytes(self.path) == self.after

    def invert(self) -> "FileChange":
        return FileChange(self.path, self.after, self.before)

    def apply(self) -> bool:
        """Apply the change idempotently, keeping what was appended meanwhile. False after any other edit."""
        if self.after is None:
            self.path.unlink(missing_ok=True)
            return True
        current = read_optional_bytes(self.path)
        if current is None:
            write_atomically(self.path, self.after, PRIVATE_MODE)
            return True
        prefixes = [text for text in (self.after, self.before) if text and current.startswith(text)]
        if prefixes and (prefix := max(prefixes, key=len)) != self.after:
            write_atomically(self.path, self.after + current.removeprefix(prefix))
        return bool(prefixes)


def load_secret(name: str) -> bytes:
    """Return this user's random secret `name`, creating it if needed. If it cannot be stored, it is new."""
    path = platformdirs.user_data_path("edge-islr") / name
    try:
        create_directory(path.parent, private=True)
        with lock_path(path.parent):  # Two first commands at once must end up with the same secret.
            if not path.exists() or path.stat().st_size < SECRET_BYTES:  # A truncated one can be guessed.
                write_atomically(path, secrets.token_bytes(SECRET_BYTES), PRIVATE_MODE)
            return path.read_bytes()
    except (Failure, OSError):
        return secrets.token_bytes(SECRET_BYTES)


def create_directory(directory: Path, *, private: bool) -> None:
    """Create `directory` and its missing parents. `private` hides file names, which may identify people."""
    if not directory.exists():
        create_directory(directory.parent, private=private)
        directory.mkdir(0o700 if private else 0o777, exist_ok=True)


@contextmanager
def create_temporary_path(directory: Path, create: Callable[[Path], None]) -> Iterator[Path]:
    """Yield a temporary file or directory made by `create`. It stays locked while its writer is alive."""
    if directory not in _cleaned_directories:
        _cleaned_directories.add(directory)
        remove_abandoned_partials(directory)
    while True:
        path = directory / f".{uuid.uuid4().hex}.partial"
        create(path)
        with ExitStack() as stack:
            stack.callback(_remove_partial, path)
            with suppress(FileNotFoundError):
                stack.enter_context(lock_path(path))
            if path.exists():  # Another process may have removed it just before it was locked.
                yield path
                return


def remove_abandoned_partials(directory: Path) -> None:
    """Delete the temporary paths of killed processes, whose locks the kernel has released."""
    for path in directory.glob(f".{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError), lock_path(path, wait=False):
            _remove_partial(path)


def _remove_partial(path: Path) -> None:
    """Errors are ignored, since a later write retries the removal."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


@contextmanager
def lock_path(path: Path, *, wait: bool = True) -> Iterator[int]:
    """Hold an exclusive lock on a file or directory, and yield its descriptor.

    If `wait` is false and another process holds the lock, raise BlockingIOError. Otherwise the lock is
    reentrant, since a model and a data set may share a directory.
    """
    # NFS locks a file only if it is open for writing.
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY)
    with ExitStack() as stack:
        stack.callback(os.close, descriptor)
        status = os.fstat(descriptor)
        key = (threading.get_ident(), status.st_dev, status.st_ino)
        if not (wait and key in _held_locks):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            _held_locks.add(key)
            stack.callback(_held_locks.discard, key)
        yield descriptor


def get_backup_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.previous{path.suffix}")


def write_with_checksum(path: Path, data: bytes) -> None:
    """Write `data` to `path`, and its SHA-256 digest to a sibling `.sha256` file."""
    write_atomically(path, data)
    write_atomically(path.with_suffix(".sha256"), hashlib.sha256(data).hexdigest().encode())


def read_stored_checksum(path: Path) -> str:
    return path.with_suffix(".sha256").read_text("ascii", "replace")


def has_valid_checksum(path: Path) -> bool:
    """Whether the output of `write_with_checksum` exists and is not corrupt."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() == read_stored_checksum(path)
    except FileNotFoundError:
        return False
