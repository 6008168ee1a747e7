"""The cache of clips extracted from videos and landmark tables. Entries are private, and expire."""

import hashlib
import logging
import os
import shutil
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import get_cache_directory, require_writable

Kind = Literal["clips", "tables"]

RETENTION_DAYS = 7  # A cached clip is deleted once no command has used it for this long.

log = logging.getLogger(__name__)


def get_clip_cache_directory(kind: Kind, key: bytes, suffix: str = "") -> Path:
    """Return the directory for `key`. If the cache is not writable, it is a temporary directory."""
    name = Path(kind, f"{hashlib.sha256(key).hexdigest()[:16]}{suffix}")
    try:
        require_writable(get_cache_directory() / name / "clip.npz")
    except BadInput:
        return Path(_create_temporary_cache().name) / name
    return get_cache_directory() / name


@cache
def _create_temporary_cache() -> "tempfile.TemporaryDirectory[str]":
    log.warning(
        "The cache in %s cannot be written, so the clips are not kept for next time.", get_cache_directory()
    )
    return tempfile.TemporaryDirectory(prefix="edge-islr-")


def remove_cached_clips(root: Path) -> None:
    """Delete the clips that were extracted from the videos of the data set at `root`, by any tracker."""
    prefix = get_clip_cache_directory("clips", bytes(root))
    for directory in prefix.parent.glob(f"{prefix.name}*"):
        shutil.rmtree(directory)


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def remove_expired_clips() -> None:
    """Delete expired clips, and make the cache private, since it holds biometric data."""
    expiry_time = time.time() - RETENTION_DAYS * 24 * 3600
    for root in (get_cache_directory() / kind for kind in get_args(Kind)):
        with suppress(OSError):
            root.chmod(0o700)
        for path in sorted(root.rglob("*"), reverse=True):  # Files sort before their directories.
            with suppress(OSError):  # The directory is not empty, or another process deleted it.
                if path.stat().st_mtime < expiry_time:
                    (os.rmdir if path.is_dir() else os.unlink)(path)
