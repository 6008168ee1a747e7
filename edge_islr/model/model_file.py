"""A model is one .onnx file, whose metadata describes its input and outputs.

The graph is the trained network, and the metadata embeds the sign encoder's file. In a model that has only
taught signs, the graph is the encoder.
"""

import base64
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from edge_islr.avatar.trajectories import AvatarTrajectory
from edge_islr.features.settings import FeatureSettings
from edge_islr.model.calibration import Calibration
from edge_islr.model.encoder import parse_encoder_info, read_encoder_bytes
from edge_islr.model.exemplars import MAX_SIGNS, ExemplarSet
from edge_islr.model.migration import is_superseded_encoder, migrate_metadata
from edge_islr.model.onnx_metadata import read_metadata, set_metadata
from edge_islr.model.signers import UNNAMED, add_signer_ids
from edge_islr.utils.errors import BadInput, summarize_error
from edge_islr.utils.files import require_file

FORMAT_VERSION = 3
METADATA_KEY = "edge_islr"
ENCODER_KEY = "edge_islr_encoder_file"
DEFAULT_MODEL_PATH = Path(__file__).with_name("starter.onnx")
MAX_BYTES = 1 << 29
MAX_METADATA_BYTES = 1 << 28
MAX_LABELS = 10_000
MAX_LABEL_LENGTH = 1000

Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]


class About(BaseModel):
    """The descriptive fields that a model's author sets."""

    model_config = ConfigDict(frozen=True)

    name: Label = ""
    version: Label = ""
    licence: Label = ""


class Source(BaseModel):
    """A third party's lexicon that some of the model's exemplars come from."""

    model_config = ConfigDict(frozen=True)

    name: Label
    licence: Label


class ModelInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    labels: tuple[Label, ...] = Field(max_length=MAX_LABELS)
    """The signs that the network was trained on, in the order of its outputs. Empty with no network."""
    removed_outputs: tuple[Annotated[int, Field(ge=0)], ...] = Field(default=(), max_length=MAX_LABELS)
    """The network's outputs whose signs were removed. They count as "no sign", and `labels` skips them."""
    references: dict[Label, ExemplarSet] = {}
    """Exemplars of the trained signs, against which the encoder checks the network's prediction."""
    taught: dict[Label, ExemplarSet] = Field(default={}, max_length=MAX_SIGNS)
    motions: dict[Label, AvatarTrajectory] = {}
    """The avatar's trajectory for each sign."""
    display: dict[Label, Label] = {}
    """The text to show or speak for a label, where that is not the label itself."""
    synonyms: dict[Label, Label] = {}
    """Maps a label to the first one with the same sign, which is given unless only the other is expected."""
    about: About = About()
    sources: tuple[Source, ...] = ()
    features: FeatureSettings
    calibration: Calibration | None = None
    """The confidence model of the trained signs."""
    taught_calibration: Calibration | None = None
    """That of the taught signs, if it was fitted for this model. Otherwise the encoder's applies."""
    window_seconds: tuple[Annotated[float, Field(ge=0.1, le=30)], ...] = Field(default=(), max_length=16)
    """The spotter's window lengths. It is empty if the network has no "no sign" class."""
    trackers: tuple[str, ...] = ()
    """The trackers that produced the training clips, where the clips record them."""
    training: dict[str, Any] = {}
    """A human-readable record of the training."""

    @model_validator(mode="after")
    def _require_signs(self) -> "ModelInfo":
        if not self.all_labels:
            raise ValueError("it has no signs")
        if self.labels and not self.calibration:
            raise ValueError("its trained signs have no calibration")
        return self

    @property
    def signer_ids(self) -> list[str]:
        """The pseudonymous ids of the model's signers; see the `signers` module."""
        stored = self.training.get("signer_ids")
        return add_signer_ids(list(map(str, stored)) if isinstance(stored, list) else [UNNAMED], [])

    def add_signers(self, names: Iterable[str]) -> "ModelInfo":
        training = self.training | {"signer_ids": add_signer_ids(self.signer_ids, names)}
        return self.model_copy(update={"training": training})

    @property
    def all_labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.labels, *self.taught]))


def set_model_info(content: bytes, info: ModelInfo) -> bytes:
    """Return an ONNX file's content with `info` as its edge-islr metadata."""
    return set_metadata(content, {METADATA_KEY: info.add_signers([]).model_dump_json()})


def set_encoder(content: bytes, encoder: bytes) -> bytes:
    """Return a trained model's content with the `encoder` file embedded in its metadata."""
    return set_metadata(content, {ENCODER_KEY: base64.b64encode(encoder).decode()})


@dataclass(frozen=True)
class ModelFile:
    name: Path
    """The path that the user gave, for error messages."""
    path: Path
    """The path at which the content can be read, which may be a copy."""
    sha256: str
    info: ModelInfo
    encoder: bytes = field(repr=False)
    """The content of the sign encoder's file."""


def read_model(path: Path | None) -> ModelFile:
    return parse_model(path, read_model_bytes(path))


def is_model_file(path: Path) -> bool:
    try:
        return METADATA_KEY in read_metadata(path, read_model_bytes(path))
    except BadInput:
        return False


def read_validated_model_bytes(path: Path | None) -> bytes:
    content = read_model_bytes(path)
    parse_model(path, content)
    return content


def read_model_bytes(path: Path | None) -> bytes:
    require_file(path or DEFAULT_MODEL_PATH, MAX_BYTES)
    return (path or DEFAULT_MODEL_PATH).read_bytes()


def parse_model(path: Path | None, content: bytes) -> ModelFile:
    path = path or DEFAULT_MODEL_PATH
    metadata = read_metadata(path, content)
    if not (text := metadata.get(METADATA_KEY)):
        raise BadInput(f"{path} is not an edge-islr model, or is truncated. Make one with `edge-islr train`.")
    try:
        if len(text) > MAX_METADATA_BYTES:
            raise ValueError(f"it is larger than {MAX_METADATA_BYTES >> 20} MiB")
        fields = json.loads(text)
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise BadInput(
                f"{path} is a model of format {version}, newer than this edge-islr reads. Upgrade it."
            )
        info = ModelInfo.model_validate(migrate_metadata(fields))
        encoder = _extract_encoder(path, content, metadata, info)
        return ModelFile(path, path, hashlib.sha256(content).hexdigest(), info, encoder)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BadInput(
            f"{path} is a model with broken metadata ({summarize_error(error)}). Train it again."
        ) from error


def _extract_encoder(path: Path, content: bytes, metadata: dict[str, str], info: ModelInfo) -> bytes:
    if not info.labels:
        encoder = set_metadata(content, {METADATA_KEY: None})
    elif ENCODER_KEY in metadata:
        encoder = base64.b64decode(metadata[ENCODER_KEY], validate=True)
    else:
        return read_encoder_bytes(None)  # Format 1 embedded no encoder.
    is_superseded = is_superseded_encoder(parse_encoder_info(path, encoder).calibration)
    return read_encoder_bytes(None) if is_superseded else encoder
