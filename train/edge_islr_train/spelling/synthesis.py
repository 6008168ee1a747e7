"""Generates tokens from the forms of the synthetic hand, and from recorded static hands."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.utils.errors import BadInput, summarize_error
from edge_islr.utils.files import require_file
from edge_islr_train.spelling.libras import EXCLUDED_RECORDINGS, FORMS, OTHER_FORMS, SHARED_ASL_LETTERS, Form
from edge_islr_train.spelling.tokens import (
    OTHER_LABEL,
    Tokens,
    augment_recorded_hands,
    concatenate_tokens,
    create_tokens,
    interpolate_keyframes,
    perturb_bones,
    project_hands,
)
from edge_islr_train.synthesis.geometry import (
    OUT,
    UP,
    build_rotation,
    compute_cross_product,
    compute_hand_axes,
    normalize_vectors,
)
from edge_islr_train.synthesis.hand import KNUCKLES, compute_landmarks

PALM_LENGTH = float(KNUCKLES[1, 1])  # In shoulder widths.
MAX_HANDS_FILE_BYTES = 256 << 20
_SHAPE_DEVIATION = np.array([0.08, 0.11, 0.02] * 4 + [0.011] * 3)
_AS_RECORDED_FRACTION = (
    0.18  # Of a character's tokens, for each language that has it in the same orientation.
)
_ROTATED_FRACTION = 0.45  # Of a form's tokens, if it has recordings of its handshape.

RecordedHands = Mapping[str, Array]
"""(N, 21, 3) hands in palm lengths from the wrist, by `language:label`."""


def load_recorded_hands(path: Path) -> RecordedHands:
    """Read an .npz file with `xyz`, `label` and `source`. A source not named `libras*` is ASL."""
    require_file(path, MAX_HANDS_FILE_BYTES)
    try:
        with np.load(path) as arrays:
            hands = arrays["xyz"].astype(float).reshape(len(arrays["label"]), 21, 3)
            prefixes = np.where(np.char.startswith(arrays["source"], "libras"), "libras:", "asl:")
            keys = np.char.add(prefixes, arrays["label"])
    except (KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise BadInput(
            f"{path} is not a file of static hands ({summarize_error(error)}). "
            "It needs the arrays `xyz` (N, 21, 3), `label` and `source`."
        ) from error
    if not np.isfinite(hands).all():
        raise BadInput(f"`xyz` in {path} has values that are not finite. Remove those hands.")
    # The tracker's depth rises away from the camera, and the synthetic hand's rises toward it.
    return {str(key): hands[keys == key] * [1, 1, -1] for key in np.unique(keys)}


def generate_character_tokens(
    character: str, count: int, recorded: RecordedHands, rng: np.random.Generator
) -> Tokens:
    keys = [f"libras:{character}", *([f"asl:{character}"] if character in SHARED_ASL_LETTERS else [])]
    keys = [key for key in keys if key not in EXCLUDED_RECORDINGS]
    recorded_count = round(_AS_RECORDED_FRACTION * count) * len(recorded.keys() & keys)
    parts = [_generate_from_forms(FORMS[character], character, count - recorded_count, recorded, rng)]
    if recorded_count:
        hands = _sample_recorded_hands(recorded, keys, recorded_count, rng)
        parts.append(create_tokens(augment_recorded_hands(hands[:, None], rng), character))
    return concatenate_tokens(parts)


def generate_other_tokens(count: int, recorded: RecordedHands, rng: np.random.Generator) -> Tokens:
    return _generate_from_forms(OTHER_FORMS, OTHER_LABEL, count, recorded, rng)


def pose_form(form: Form) -> Array:
    """Return the (KEYFRAME_COUNT, 21) complex landmarks of `form` without variation, in shoulder widths."""
    angles = form.orientation + interpolate_keyframes(np.array(form.rotation))
    hands = project_hands(compute_landmarks(form.shapes[0]) @ _build_orientations(angles))
    return hands + PALM_LENGTH * interpolate_keyframes(np.array(form.path))[:, None]


def _generate_from_forms(
    forms: Sequence[Form], label: str, count: int, recorded: RecordedHands, rng: np.random.Generator
) -> Tokens:
    form_count = max(count // len(forms), 1)
    return concatenate_tokens(
        [
            create_tokens(_vary_form(form, form_count, recorded, rng), label, is_moving=form.is_moving)
            for form in forms
        ]
    )


def _vary_form(form: Form, count: int, recorded: RecordedHands, rng: np.random.Generator) -> Array:
    shapes = rng.choice(form.shapes, count) + rng.normal(size=(count, 15)) * _SHAPE_DEVIATION
    shapes[:, :12] += np.tile(rng.normal(size=(count, 3)) * _SHAPE_DEVIATION[:3], 4)  # All fingers alike.
    # The tracker cannot see the joints of closed fingers, and divides their bend in many ways.
    is_closed = np.pad(np.repeat(shapes[:, 0:12:3] + shapes[:, 1:12:3] > 2.6, 3, axis=1), ((0, 0), (0, 3)))
    shapes += is_closed * rng.normal(0.1, 0.25, (count, 1)) * np.tile([1, -1, 0], 5)
    hands = compute_landmarks(shapes) / PALM_LENGTH
    hands[..., 0] *= rng.uniform(0.85, 1.25, (count, 1))  # The palm's width.
    if recorded.keys() & form.recorded.split():
        rotated_count = round(_ROTATED_FRACTION * count)
        samples = _sample_recorded_hands(recorded, form.recorded.split(), rotated_count, rng)
        hands[:rotated_count] = _to_hand_coordinates(samples)
        if recorded.keys() & form.thumbs.split():
            samples = _sample_recorded_hands(recorded, form.thumbs.split(), rotated_count, rng)
            hands[:rotated_count, 1:5] = _to_hand_coordinates(samples)[:, 1:5]
    angles = form.orientation + rng.normal(size=(count, 1, 3)) * form.deviation
    if len(form.rotation) > 1:
        rotations = np.array(form.rotation)[:, None] * rng.uniform(0.6, 1.2, (count, 3))
        rotations[1:] += rng.normal(size=rotations[1:].shape) * 0.1 * np.abs(form.rotation).max()
        angles = angles + interpolate_keyframes(rotations).swapaxes(0, 1)
    keyframes = project_hands(perturb_bones(hands[:, None], rng) @ _build_orientations(angles))
    # Some signers move only the hand, and not the arm.
    min_travel = 0 if np.abs(form.rotation).max() > 25 else 0.5
    travel = rng.uniform(min_travel, 1.3, (count, 1)) * np.exp(1j * rng.normal(0, 0.2, (count, 1)))
    return keyframes + (travel * interpolate_keyframes(np.array(form.path)))[..., None]


def _sample_recorded_hands(
    recorded: RecordedHands, keys: Sequence[str], count: int, rng: np.random.Generator
) -> Array:
    """Return (count, 21, 3) hands, with equal probability for each of the `keys` that `recorded` has."""
    groups = [rng.choice(recorded[key], count) for key in keys if key in recorded]
    return np.array(groups)[rng.integers(len(groups), size=count), np.arange(count)]


def _to_hand_coordinates(hands: Array) -> Array:
    """Express (N, 21, 3) hands of either side in the axes of the synthetic right hand."""
    fingers = normalize_vectors(hands[:, KNUCKLE])
    normal = normalize_vectors(compute_cross_product(fingers, hands[:, 5] - hands[:, 17]))
    axes = np.stack([compute_cross_product(normal, fingers), fingers, normal], -1)
    local = hands @ axes
    # Fingertips bend toward the palm, which identifies its side.
    local[..., 2] *= np.sign(local[:, 4::4, 2].sum(1, keepdims=True))
    return local


def _build_orientations(angles: Array) -> Array:
    """Return (..., 3, 3) matrices from hand coordinates to the signer's space, for (..., 3) degrees."""
    matrices = compute_hand_axes(UP, OUT)
    for index, axis in enumerate(([0, 1, 0], [-1, 0, 0], [0, 0, 1])):
        matrices = matrices @ build_rotation(np.radians(angles[..., index, None]) * axis)
    return matrices
