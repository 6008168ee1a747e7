"""The few calls to the C library that Python lacks."""

import ctypes
import os
import signal

_LIBC = ctypes.CDLL(None, use_errno=True)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # The values are from malloc.h.
_PR_SET_PDEATHSIG = 1  # The value is from prctl.h.
_MFD_CLOEXEC = 1  # The value is from memfd.h.


def release_freed_memory() -> None:
    """Return freed memory to the system. Loading a network copies its weights, and glibc keeps that space."""
    _LIBC.malloc_trim(0)


def release_large_blocks_when_freed() -> None:
    """Have glibc return large blocks at once, which also lowers peak memory. This does not suit a stage that
    allocates an image for each frame.
    """
    _LIBC.mallopt(_M_MMAP_THRESHOLD, 1 << 20)


def cache_large_blocks() -> None:
    """Have glibc keep a freed image's memory for the next one. Page faults on new memory cost more than the
    colour conversion that fills it.
    """
    _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def set_parent_death_signal() -> None:
    """Request SIGCONT when the parent exits, since a stopped process cannot otherwise detect that."""
    _LIBC.prctl(_PR_SET_PDEATHSIG, int(signal.SIGCONT))


def create_memory_file(name: str) -> int:
    """Create a file in memory and return its descriptor. conda's Python has no `os.memfd_create`."""
    if (descriptor := _LIBC.memfd_create(name.encode(), _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
