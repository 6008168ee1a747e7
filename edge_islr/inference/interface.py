"""The types that every runtime shares."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from edge_islr.core.skeleton import Array

Network = Callable[[Array], list[Array]]
"""Takes the graph's one input, of fixed shape, and returns its outputs in order, as new arrays."""
OnnxFile = Path | bytes
"""A runtime that is given bytes copies them twice more, so pass bytes only for a small network."""
Runtime = Literal["tensorrt", "openvino", "onnxruntime"]
