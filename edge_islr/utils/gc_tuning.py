"""Garbage collector settings that shorten a process's start-up and exit."""

import atexit
import gc
import sys

_DEFAULT_THRESHOLDS = gc.get_threshold()


def raise_gc_threshold() -> None:
    """Collect less often. Scanning the long-lived objects of imports costs 20% of a short command's time."""
    gc.set_threshold(50_000)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    """Call `gc.freeze()`, unless `triton` is imported, which would log each uncollected object."""
    if "triton" not in sys.modules:
        gc.freeze()


def restore_gc_threshold() -> None:
    """Restore the default thresholds. A long-running process calls this after start-up."""
    gc.set_threshold(*_DEFAULT_THRESHOLDS)
