"""Finds and imports TensorRT, and records its last error."""

import importlib
import importlib.util
import logging
from collections import deque
from functools import cache
from pathlib import Path
from typing import Any

from edge_islr.utils.errors import Failure, summarize_error

MODULES = ("tensorrt", "tensorrt_rtx_bindings")  # TensorRT proper and TensorRT-RTX have the same API.
JETSON_RELEASE_PATH = Path("/etc/nv_tegra_release")  # JetPack writes its Linux version here.

log = logging.getLogger(__name__)
_errors: deque[str] = deque(maxlen=1)


def is_jetson() -> bool:
    return JETSON_RELEASE_PATH.exists()


def find_tensorrt_module() -> str:
    name = next(filter(importlib.util.find_spec, MODULES), None)
    if name is None and is_jetson():
        raise Failure(
            "TensorRT is not installed, or this venv does not see JetPack's. Install the nvidia-jetpack "
            "package, and make the venv with --system-site-packages."
        )
    if name is None:
        raise Failure("TensorRT is not installed.")
    return name


def import_tensorrt() -> Any:
    try:
        return importlib.import_module(find_tensorrt_module())
    except (ImportError, OSError) as error:
        raise Failure(f"TensorRT cannot be loaded: {summarize_error(error)}.") from error


@cache
def get_logger() -> Any:
    """Return the process-wide logger, which must outlive every builder and engine."""
    trt = import_tensorrt()

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        def log(self, severity: Any, message: str) -> None:
            log.debug("TensorRT: %s", message)
            if int(severity) <= int(trt.ILogger.ERROR):
                _errors.append(" ".join(message.split()).rstrip("."))

    return Logger()


def pop_last_error() -> str:
    """Return the last logged error. TensorRT's calls return only None or False, and log the reason."""
    return _errors.pop() if _errors else "no error was logged"
