"""Converts the metadata of older models at load time, so that no other module knows their formats.

Format 1 stored each taught recording as 12 steps of the default image's rows, each multiplied by a gain.
Those rows hold the hands' positions and shapes and the body's landmarks, from which the exemplar is
reconstructed. The constants below describe those files, and must not follow changes to the features.
"""

import base64
from collections.abc import Iterable
from typing import Any

import numpy as np

from edge_islr.avatar.trajectories import AvatarTrajectory, load_starter_trajectories
from edge_islr.core.skeleton import Array
from edge_islr.features.settings import LandmarkSequence
from edge_islr.model.calibration import FEATURE_NAMES, MATCH_COLUMNS, Calibration
from edge_islr.model.exemplars import Exemplar, ExemplarSet

# Score fusion for references that were sampled from the avatar, chosen on the development signers.
_AVATAR_ENCODER_WEIGHT = 0.7
_AVATAR_OFFSET = -1.2
_AVATAR_MIN_THRESHOLD = 0.85
# Format 2 was calibrated without smoothing references across signers, which raises every similarity.
_SMOOTHING_OFFSET = -0.5
# The weights of the one encoder that was released as version 1, and the spotter's penalties beside it.
_RELEASED_WEIGHTS = [19.0176, 11.8137, -12, -40, -3.5923, -1.4257, -0.175, -0.15, -0.4731, -2.6219, -0.9779]
_RELEASED_WEIGHTS += [-0.8708, -7.3473]
_SPOTTER_WEIGHTS = {"unexplained_s": -2.5, "unknown_history_s": -0.6}

_STEP_COUNT = 12
_ROW_COUNT = 96
_MAX_EXEMPLAR_COUNT = 10
_POSITION_GAIN = 2.0
_LEFT_REST_POSITION = 0.5 + 1.25j  # Positions faded toward this as a hand's presence fell.
_POSITION_POINTS = [0, 4, 8, 12, 20]
_IMPLIED_POINTS = {1: (0, 2), 3: (2, 4), 7: (6, 8), 11: (10, 12), 13: (9, 17), 15: (14, 16), 19: (18, 20)}
_BODY_ORDER = [7, 8, 0, 1, 2, 3, 4, 5, 6]  # The wrists came last in the rows, and come first in a sequence.
_MIN_PRESENCE = 0.3
_MISSING = complex(np.nan, np.nan)


def migrate_metadata(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a model's metadata in format 3. Raises ValueError, KeyError or TypeError if it is broken."""
    if fields["format_version"] == 1:
        taught = dict(fields.get("taught", {}))
        taught = {label: _decode_outlines(old["outlines"], old["seconds"]) for label, old in taught.items()}
        fields = fields | {"taught": taught}
    if fields["format_version"] <= 2:
        # A format 2 file has no references either if its network was trained in format 1.
        has_references = bool(fields.get("references"))
        if fields["labels"] and not has_references:
            fields = fields | _synthesize_references(fields)
        fusion = dict(fields["calibration"])
        smoothing_offset = _SMOOTHING_OFFSET if has_references else 0
        match_weights = np.multiply(fusion.get("encoder_weight", 0), _RELEASED_WEIGHTS)
        network_weights = {
            "network_log_odds": fusion["slope"],
            "constant": fusion["offset"] + smoothing_offset,
        }
        calibration = _build_calibration(match_weights, network_weights, fusion["threshold"])
        fields = fields | {"calibration": calibration if fields["labels"] else None}
    return fields | {"format_version": 3}


def migrate_encoder_metadata(fields: dict[str, Any]) -> dict[str, Any]:
    """Return an encoder's metadata in version 2."""
    if fields["version"] == 1:
        return fields | {
            "version": 2,
            "calibration": _build_calibration(fields["weights"], {}, fields["threshold"]),
        }
    return fields


def is_superseded_encoder(calibration: Calibration) -> bool:
    """Whether it is the released version 1 encoder's. The default one has its network, and a better fit."""
    return calibration.to_vector()[MATCH_COLUMNS].tolist() == _RELEASED_WEIGHTS


def _build_calibration(
    match_weights: Iterable[float], other_weights: dict[str, Any], threshold: float
) -> Calibration:
    weights = (
        dict(zip(FEATURE_NAMES[MATCH_COLUMNS], match_weights, strict=True)) | _SPOTTER_WEIGHTS | other_weights
    )
    return Calibration.model_validate({"weights": weights, "threshold": threshold})


def _synthesize_references(fields: dict[str, Any]) -> dict[str, Any]:
    """Sample each trained sign's avatar trajectory, so that the encoder can check the network.

    The starter model of format 1 stored no trajectories, and its signs are those of the demo. A sign that was
    also taught has its variant's trajectory, which is no reference for the trained form.
    """
    starter = load_starter_trajectories()
    trajectories = (starter if list(starter) == fields["labels"] else {}) | dict(fields.get("motions", {}))
    references = {
        label: ExemplarSet(
            takes=(Exemplar.from_avatar(AvatarTrajectory.model_validate(trajectories[label])),)
        )
        for label in fields["labels"]
        if label in trajectories and label not in fields.get("taught", {})
    }
    calibration = dict(fields["calibration"])
    if references:
        calibration |= {
            "encoder_weight": _AVATAR_ENCODER_WEIGHT,
            "offset": calibration["offset"] + _AVATAR_OFFSET,
            "threshold": max(calibration["threshold"], _AVATAR_MIN_THRESHOLD),
        }
    return {"references": references, "motions": trajectories, "calibration": calibration}


def _decode_outlines(outlines: str, duration_s: float) -> ExemplarSet:
    values = np.frombuffer(base64.b64decode(outlines, validate=True), "<f2").astype(np.float32)
    recordings = values.view(np.complex64).reshape(-1, _STEP_COUNT, _ROW_COUNT)
    if len(recordings) > _MAX_EXEMPLAR_COUNT or not np.isfinite(recordings).all() or not 0 < duration_s < 1e6:
        raise ValueError("a taught sign's outlines are not valid")
    timestamps = np.linspace(0, duration_s, _STEP_COUNT)
    sequences = (LandmarkSequence(_reconstruct_landmarks(rows), timestamps) for rows in recordings)
    return ExemplarSet(takes=tuple(map(Exemplar.from_sequence, sequences)))


def _reconstruct_landmarks(rows: Array) -> Array:
    """Return (12, 51, 2) landmarks from (12, 96) complex rows."""
    left_rows = rows[:, 25::-1]
    shape = np.zeros((_STEP_COUNT, 21), np.complex64)
    shape[:, [point for point in range(21) if point not in _IMPLIED_POINTS]] = left_rows[:, 12:]
    for point, neighbors in _IMPLIED_POINTS.items():
        shape[:, point] = shape[:, neighbors].mean(1)
    left = _reconstruct_hand(left_rows[:, :5], left_rows[:, 11].real, shape, _LEFT_REST_POSITION)
    right = _reconstruct_hand(
        rows[:, 35:40] / 1.1, rows[:, 46].real, rows[:, 47:68] / 1.2, -_LEFT_REST_POSITION.conjugate()
    )
    body = rows[:, 26:35][:, _BODY_ORDER] / (0.6 * _POSITION_GAIN)
    landmarks = np.hstack([left, right, np.where(body == 0, _MISSING, body)])
    return np.stack([landmarks.real, landmarks.imag], -1)


def _reconstruct_hand(positions: Array, presence: Array, shape: Array, rest: complex) -> Array:
    """Fit the scale and translation of the normalised `shape` to the five stored `positions`."""
    positions = rest + (positions / _POSITION_GAIN - rest) / np.maximum(presence, _MIN_PRESENCE)[:, None]
    center = positions.mean(1, keepdims=True)
    shape = shape - shape[:, _POSITION_POINTS].mean(1, keepdims=True)
    anchors = shape[:, _POSITION_POINTS]
    scale = ((positions - center) * anchors.conj()).real.sum(1) / (np.square(np.abs(anchors)).sum(1) + 1e-6)
    return np.where(presence[:, None] > _MIN_PRESENCE, center + shape * scale[:, None], _MISSING)
