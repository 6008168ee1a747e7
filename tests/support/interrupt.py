"""Runs a command many times, and interrupts it at each of its file operations in turn.

    python interrupt.py DIRECTORY RESULTS kill|fail SEED ARGUMENTS...

An operation is any change to DIRECTORY. It is interrupted by SIGKILL, or fails with ENOSPC. After each run,
DIRECTORY is copied to RESULTS/NUMBER_STATUS. The runs are forked at the command's first operation, so the
work before that, such as training, is done once.
"""

import errno
import importlib
import itertools
import os
import random
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from edge_islr.cli.main import main

directory, results, failure_mode, seed, *arguments = sys.argv[1:]
remaining_operations = None
real_fsync = os.fsync


def spawn_run_per_operation():
    """Returns in each child. The parent exits after the first run that was not interrupted."""
    global remaining_operations
    remaining_operations = -1
    snapshot = shutil.copytree(directory, Path(results, "start"))
    for number in itertools.count():
        if not (child := os.fork()):
            remaining_operations = number
            return
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        shutil.copytree(directory, Path(results, f"{number}_{status}"))
        if not Path(results, "interrupted").exists():
            shutil.rmtree(snapshot)
            os._exit(0)
        Path(results, "interrupted").unlink()
        shutil.rmtree(directory)
        shutil.copytree(snapshot, directory)


def count_operation(written_path=None):
    global remaining_operations
    if remaining_operations is None:
        spawn_run_per_operation()
    remaining_operations -= 1
    if remaining_operations != -1:
        return
    Path(results, "interrupted").touch()
    if written_path and os.path.isfile(written_path):  # The interruption comes in the middle of a write.
        os.truncate(written_path, random.Random(seed).randrange(os.path.getsize(written_path)))
    if failure_mode == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def handle_audit_event(event, details):
    is_write = event in ("os.rename", "os.remove", "os.mkdir") or (
        event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
    )
    is_first_lock = event == "open" and str(details[0]) == directory and remaining_operations is None
    if (is_write or is_first_lock) and str(details[0]).startswith(directory):
        count_operation()


def handle_fsync(descriptor):
    if (path := os.readlink(f"/proc/self/fd/{descriptor}")).startswith(directory):
        count_operation(path)
    real_fsync(descriptor)


with suppress(ImportError):  # The runtime is imported once, before the forks.
    importlib.import_module("edge_islr.inference.openvino")
sys.addaudithook(handle_audit_event)
os.fsync = handle_fsync
sys.argv[1:] = arguments
main()
