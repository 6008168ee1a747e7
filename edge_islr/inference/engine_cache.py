"""The engine cache: keys, the build lock and LRU eviction."""

import hashlib
import os
import platform
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from edge_islr.inference.interface import OnnxFile
from edge_islr.inference.tensorrt_loader import import_tensorrt
from edge_islr.utils.errors import Failure, summarize_error
from edge_islr.utils.files import get_cache_directory, lock_path

if TYPE_CHECKING:
    import onnx

# Each landmark network is one group, and all models together are another. The limit allows for two
# cameras' models and their rollbacks.
MAX_ENGINES_PER_GROUP = 6


def get_engine_directory() -> Path:
    return get_cache_directory() / "engines"


def get_engine_path(onnx_file: OnnxFile, model: "onnx.ModelProto", precision: str, gpu: str) -> Path:
    """Return an engine's path, which depends on the graph, precision, GPU and TensorRT, as the engine does.

    The metadata is left out, so teaching, renaming or calibrating a model keeps its engine.
    """
    trt = import_tensorrt()
    key = hashlib.sha256(f"{trt.__name__} {trt.__version__} {platform.machine()} {gpu} {precision}".encode())
    for part in (model.graph, *model.opset_import, *model.functions):
        key.update(part.SerializeToString())
    # Landmark networks have their own groups, so that new models do not evict their engines.
    group = "model"
    if isinstance(onnx_file, Path) and onnx_file.parent == get_cache_directory() / "networks":
        group = onnx_file.stem.rpartition("-")[0]
    return get_engine_directory() / f"{group}-{key.hexdigest()}.engine"


def get_rejection_path(engine: Path) -> Path:
    """Return the file that records why this FP16 engine was replaced by an FP32 one, if it was."""
    return engine.with_suffix(".rejected")


@contextmanager
def acquire_build_lock() -> Iterator[None]:
    """Wait until no other process is building into this cache. Two exhaust a Jetson's memory."""
    with ExitStack() as stack:
        try:
            get_engine_directory().mkdir(parents=True, exist_ok=True)
            stack.enter_context(lock_path(get_engine_directory()))
        except OSError as error:
            raise Failure(
                f"Cannot keep engines in {get_engine_directory()}: {summarize_error(error)}."
            ) from error
        yield


def mark_used(engine: Path) -> None:
    with suppress(OSError):
        os.utime(engine)


def evict_old_engines(directory: Path) -> None:
    """Keep each group's most recently used engines. An engine with no group has an obsolete key."""
    groups = defaultdict(list)
    for path in sorted(directory.glob("*.engine"), key=lambda path: -path.stat().st_mtime_ns):
        groups[path.stem.rpartition("-")[0]].append(path)
    for group, paths in groups.items():
        for path in paths[MAX_ENGINES_PER_GROUP if group else 0 :]:
            path.with_suffix(".sha256").unlink(missing_ok=True)
            path.unlink(missing_ok=True)
