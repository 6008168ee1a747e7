"""Reads and updates the metadata of an ONNX file."""

import importlib.util
from collections.abc import Mapping
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from google.protobuf.message import DecodeError

from edge_islr.utils.errors import BadInput

if TYPE_CHECKING:
    from onnx import ModelProto


def read_metadata(path: Path, content: bytes) -> dict[str, str]:
    """Return the entries, or none for a file with external weights. `path` is for the error message."""
    try:
        model = _parse_onnx(content)
    except DecodeError as error:
        raise BadInput(f"{path} is not an ONNX model, or is truncated. Copy it again.") from error
    if any(tensor.external_data for tensor in model.graph.initializer):
        return {}
    return {entry.key: entry.value for entry in model.metadata_props}


def set_metadata(content: bytes, changes: Mapping[str, str | None]) -> bytes:
    """Return the file's content with those entries set, or removed where their value is None."""
    model = _parse_onnx(content)
    others = {entry.key: entry.value for entry in model.metadata_props if entry.key not in changes}
    del model.metadata_props[:]
    for key, value in {**changes, **others}.items():
        if value is not None:
            model.metadata_props.add(key=key, value=value)
    return model.SerializeToString()


def _parse_onnx(content: bytes) -> "ModelProto":
    return _load_schema().ModelProto.FromString(content)


@cache
def _load_schema() -> ModuleType:
    """Load onnx's protobuf classes without the rest of that package, which takes half a second to import."""
    package = importlib.util.find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    assert spec and spec.loader
    spec.loader.exec_module(schema := importlib.util.module_from_spec(spec))
    return schema
