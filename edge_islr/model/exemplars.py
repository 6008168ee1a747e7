"""Exemplars: the recordings that a model stores for nearest-neighbour matching.

An exemplar holds landmarks, not an embedding, so that another encoder can embed it and the console can play
it. The landmarks are those of the hands, arms, nose and mouth. There is no face mesh and no name.
"""

import base64
import hashlib
import zlib
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from edge_islr.avatar.trajectories import REST_S, TRANSITION_S, AvatarTrajectory
from edge_islr.core.skeleton import Array
from edge_islr.features.edge import canonicalize_handedness
from edge_islr.features.encoder_input import COLUMN_COUNT, ENCODER_FEATURE_SETTINGS, crop_to_stroke
from edge_islr.features.resampling import interpolate_linear
from edge_islr.features.settings import LandmarkSequence

NOT_SIGNING = "(not signing)"  # The reserved label of recordings that show no sign.
EVENT_ID_PATTERN = "[0-9a-f]{32}"
VISIT_PATTERN = r"visit-[0-9a-f]{8}-\d{1,20}"  # The start of the daemon's run id, and its visit counter.
MAX_SIGNS = 5000
MAX_EXEMPLARS_PER_SIGN = 50
FPS = 20
MAX_FRAMES = 48  # A longer recording is stored at a lower frame rate.
STEPS_PER_SHOULDER_WIDTH = 256  # One quantisation step is about 1.5 mm.
# In shoulder widths. A format 1 exemplar is within this distance of the recording that it was made from.
MAX_RECONSTRUCTION_DISTANCE = 0.11
_MISSING = -(1 << 15)
_PHASES = np.linspace(0, 1, 12)  # Format 1 stored 12 steps.
_FRAME_BYTES = COLUMN_COUNT * 4


def _encode_deltas(landmarks: Array) -> str:
    quantized = np.rint(landmarks.clip(-100, 100) * STEPS_PER_SHOULDER_WIDTH)
    quantized = np.where(np.isnan(landmarks), _MISSING, quantized).astype("<i2")
    deltas = np.diff(quantized, axis=0, prepend=np.zeros_like(quantized[:1]))  # They compress better.
    return base64.b64encode(zlib.compress(deltas.tobytes())).decode()


def _decode_deltas(text: str) -> Array:
    decompressor = zlib.decompressobj()
    try:
        content = decompressor.decompress(
            base64.b64decode(text, validate=True), MAX_FRAMES * _FRAME_BYTES + 1
        )
    except zlib.error as error:
        raise ValueError(str(error)) from error
    if not decompressor.eof or len(content) % _FRAME_BYTES or len(content) < 2 * _FRAME_BYTES:
        raise ValueError(f"it must hold 2 to {MAX_FRAMES} frames of {COLUMN_COUNT} points")
    return np.frombuffer(content, "<i2").reshape(-1, COLUMN_COUNT, 2)


class Exemplar(BaseModel):
    model_config = ConfigDict(frozen=True)

    seconds: float = Field(ge=0.01, lt=1e6)
    points: str
    """Evenly spaced frames as int16 deltas from the previous frame, compressed with zlib, in base64."""
    signer: int | None = Field(default=None, ge=0)
    """An index into the model's `signer_ids`, or None if the signer is unknown."""
    visit: str | None = Field(default=None, pattern=f"^{VISIT_PATTERN}$")
    event: str | None = Field(default=None, pattern=f"^{EVENT_ID_PATTERN}$")
    """The random ids of a feedback event and its visit. Unlike `signer`, they match on any machine."""

    @field_validator("points")
    @classmethod
    def _validate_points(cls, text: str) -> str:
        _decode_deltas(text)
        return text

    @classmethod
    def from_sequence(cls, sequence: LandmarkSequence, signer: int | None = None) -> "Exemplar":
        """Pack a sequence that was prepared with ENCODER_FEATURE_SETTINGS."""
        frame_count = min(round(sequence.duration_s * FPS) + 2, MAX_FRAMES)
        query_times = np.linspace(sequence.timestamps[0], sequence.timestamps[-1], frame_count)
        return cls(
            seconds=min(max(round(sequence.duration_s, 3), 0.01), 1e5),
            points=_encode_deltas(interpolate_linear(sequence.landmarks, sequence.timestamps, query_times)),
            signer=signer,
        )

    @classmethod
    def from_avatar(cls, trajectory: AvatarTrajectory) -> "Exemplar":
        """Approximate an exemplar by sampling the avatar's hands."""
        margin_s = REST_S + TRANSITION_S / 2
        timestamps = np.linspace(margin_s, trajectory.total_seconds - margin_s, 24)
        hands = np.array([trajectory.sample_hands(t).ravel() for t in timestamps])
        landmarks = np.full((len(timestamps), COLUMN_COUNT, 2), np.nan, np.float32)
        landmarks[:, :42] = np.stack([hands.real, hands.imag], -1)
        return cls.from_sequence(LandmarkSequence(landmarks, timestamps))

    def to_sequence(self) -> LandmarkSequence:
        quantized = _decode_deltas(self.points).cumsum(0, dtype=np.int16)
        landmarks = np.where(
            quantized == _MISSING, np.float32(np.nan), quantized / np.float32(STEPS_PER_SHOULDER_WIDTH)
        )
        return LandmarkSequence(landmarks, np.linspace(0, self.seconds, len(landmarks)))

    def get_fingerprint(self) -> bytes:
        """Return bytes that are equal for exemplars of one recording, whichever zlib version packed them."""
        return _decode_deltas(self.points).tobytes()


class ExemplarSet(BaseModel):
    """One sign's exemplars."""

    model_config = ConfigDict(frozen=True)

    takes: tuple[Exemplar, ...] = Field(min_length=1, max_length=MAX_EXEMPLARS_PER_SIGN)

    @property
    def signer_count(self) -> int:
        return len({exemplar.signer for exemplar in self.takes})


def get_exemplar_id(exemplar: Exemplar) -> str:
    """Return a content hash. Unlike an index, it stays valid after another console has edited the sign."""
    return hashlib.sha256(exemplar.get_fingerprint()).hexdigest()[:16]


def remove_reconstructions(
    stored: Sequence[Exemplar], new: Sequence[Exemplar], signer_count: int
) -> list[Exemplar]:
    """Return `stored` without the lossy format 1 exemplars whose original recordings are among `new`.

    Such an exemplar has no signer, and its fingerprint differs from the original's. Each of `new` supersedes
    at most one, and only if its signer is among the `signer_count` that the model had before.
    """
    pairs = sorted(
        (_compute_hand_distance(old, exemplar), old_index, new_index)
        for old_index, old in enumerate(stored)
        if old.signer is None
        for new_index, exemplar in enumerate(new)
        if exemplar.signer is not None and exemplar.signer < signer_count
    )
    originals: dict[int, int] = {}
    for distance, old_index, new_index in pairs:
        if distance < MAX_RECONSTRUCTION_DISTANCE and new_index not in originals.values():
            originals.setdefault(old_index, new_index)
    return [exemplar for index, exemplar in enumerate(stored) if index not in originals]


def _compute_hand_distance(reconstruction: Exemplar, exemplar: Exemplar) -> float:
    """Return the mean distance between the hands' landmarks. Format 1 stored only the canonical stroke."""
    recording = exemplar.to_sequence()
    landmarks = canonicalize_handedness(recording.landmarks, ENCODER_FEATURE_SETTINGS)
    stroke = crop_to_stroke(LandmarkSequence(landmarks, recording.timestamps))
    hands = [
        interpolate_linear(
            sequence.landmarks[:, :42],
            sequence.timestamps,
            sequence.timestamps[0] + sequence.duration_s * _PHASES,
        )
        for sequence in (reconstruction.to_sequence(), stroke)
    ]
    distances = np.linalg.norm(hands[0] - hands[1], axis=-1)
    return float(np.nanmean(distances)) if np.isfinite(distances).any() else np.inf
