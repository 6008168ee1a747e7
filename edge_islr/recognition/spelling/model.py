"""The handshape model: one ONNX file with a group of outputs for each alphabet."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from edge_islr.core.config import BackendChoice
from edge_islr.core.skeleton import Array
from edge_islr.inference.backend import load_networks
from edge_islr.model.onnx_metadata import read_metadata
from edge_islr.recognition.spelling.context import Alphabet
from edge_islr.recognition.spelling.features import WINDOW_OFFSETS, compute_features
from edge_islr.utils.errors import BadInput, wrap_load_errors
from edge_islr.utils.files import require_file

DEFAULT_HANDSHAPE_MODEL_PATH = Path(__file__).with_name("libras.onnx")
METADATA_KEY = "edge_islr_handshapes"
MAX_MODEL_BYTES = 16 << 20
BATCH_SIZE = 2  # A window and its mirror image.

# An alphabet's outputs are the logits of its characters and of any other handshape, and then two log odds:
SHAPE_CHANGE = -2  # that the hand is changing from one handshape to the next,
TRAVEL = -1  # and that it is travelling between two characters, as in the slide or bounce of a double.


class AlphabetInfo(BaseModel):
    characters: str = Field(min_length=1)
    onsets: dict[str, str] = {}
    """For each moving character, the static characters that its initial pose resembles."""

    @property
    def output_count(self) -> int:
        return len(self.characters) + 3


class HandshapeModelInfo(BaseModel):
    format: Literal[1] = 1
    alphabets: dict[Alphabet, AlphabetInfo]
    """In the order of the network's outputs."""
    training: dict[str, Any] = {}

    def get_output_slice(self, alphabet: Alphabet) -> slice:
        preceding = list(self.alphabets.values())[: list(self.alphabets).index(alphabet)]
        start = sum(info.output_count for info in preceding)
        return slice(start, start + self.alphabets[alphabet].output_count)


class HandshapeModel:
    """It holds no stream state, so the Spellers of one thread can share an instance."""

    def __init__(self, path: Path = DEFAULT_HANDSHAPE_MODEL_PATH, backend: BackendChoice = "cpu") -> None:
        """The default `backend` is the CPU, since the network is too small to gain from a GPU."""
        require_file(path, MAX_MODEL_BYTES)
        self._path = path
        try:
            metadata = read_metadata(path, path.read_bytes())
            self.info = HandshapeModelInfo.model_validate_json(metadata[METADATA_KEY])
        except (KeyError, ValidationError) as error:
            raise BadInput(
                f"{path} is not a handshape model of this version. Create one with `train-alphabet`."
            ) from error
        with wrap_load_errors(path):
            (self._network,), _ = load_networks([path], backend, "fp32")
            self.compute_logits(np.zeros((len(WINDOW_OFFSETS), 21)), next(iter(self.info.alphabets)))

    def get_alphabet(self, alphabet: Alphabet) -> AlphabetInfo:
        if alphabet not in self.info.alphabets:
            raise BadInput(f"{self._path} has no {alphabet}. Train it with recordings of {alphabet}.")
        return self.info.alphabets[alphabet]

    def compute_logits(self, window: Array, alphabet: Alphabet) -> Array:
        """Return the (output_count,) logits of one window, averaged with those of its mirror image."""
        (logits,) = self._network(compute_features(np.stack([window, -window.conj()])))
        return logits.mean(0)[self.info.get_output_slice(alphabet)]
