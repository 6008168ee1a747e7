"""Converts a user's recordings of isolated characters to tokens."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.labels import normalize_unicode
from edge_islr.core.skeleton import HAND_ROWS, KNUCKLE, Array
from edge_islr.datasets.dataset import Sample
from edge_islr.datasets.examples import iter_sample_clips
from edge_islr.datasets.extraction import Extractor
from edge_islr.datasets.loader import Loader
from edge_islr.features.body import RAISED_MAX_OFFSET, fit_body_frame
from edge_islr.utils.errors import BadInput
from edge_islr_train.spelling.tokens import (
    Tokens,
    augment_recorded_hands,
    create_tokens,
    interpolate_keyframes,
)

MIN_FRAME_COUNT = 3
# These lengths are in palm lengths.
MAX_TRAVEL_SPEED = 2.0  # Per second. A faster hand at either end of a recording is being raised or lowered.
MIN_MOVEMENT_EXTENT = 0.6  # A character is moving if a landmark typically travels farther than this.


def load_recordings(loader: Loader) -> Iterator[tuple[Sample, Clip]]:
    """Yield the samples and their clips. The labels are validated before any video is tracked."""
    for sample in loader.dataset.samples:
        get_character(sample)
    extractor = Extractor(loader.config, loader.workers, loader.skipped, False)
    yield from iter_sample_clips(extractor.extract_to_cache(loader.dataset), loader.skipped, face=False)
    loader.skipped.require_none()


def generate_recorded_tokens(
    recordings: Iterable[tuple[Sample, Clip]], count: int, rng: np.random.Generator
) -> dict[str, Tokens]:
    """Return `count` augmented tokens for each label, which must be one letter or digit."""
    strokes = defaultdict(list)
    for sample, clip in recordings:
        strokes[get_character(sample)].append(_extract_stroke(sample, clip))
    if len(strokes) < 2:
        raise BadInput(f"An alphabet needs recordings of at least 2 characters, not {len(strokes)}.")
    tokens = {}
    for character in sorted(strokes):
        keyframes = np.array(strokes[character])
        extent = np.median(np.abs(keyframes - keyframes[:, :1]).max((1, 2)))
        samples = rng.choice(keyframes, count)
        hands = np.stack([samples.real, samples.imag, np.zeros(samples.shape)], -1)
        tokens[character] = create_tokens(
            augment_recorded_hands(hands, rng), character, is_moving=bool(extent > MIN_MOVEMENT_EXTENT)
        )
    return tokens


def get_character(sample: Sample) -> str:
    """Return the sample's label in upper case. Raises BadInput unless it is one letter or digit."""
    character = normalize_unicode(sample.label.upper())
    if len(character) != 1 or not (character.isalpha() or character.isdecimal()):
        raise BadInput(f"The label of {sample.path} is {sample.label!r}. Use one letter or one digit.")
    return character


def _extract_stroke(sample: Sample, clip: Clip) -> Array:
    """Return (KEYFRAME_COUNT, 21) complex landmarks of the hand that is raised longer, in palm lengths."""
    hands = clip.xy[:, HAND_ROWS] @ np.array([clip.size[0], 1j * clip.size[1]])
    is_raised = np.isfinite(hands).all(2)
    if body := fit_body_frame(clip.xy, clip.size):
        is_raised &= body.compute_vertical_offset(clip.xy[:, HAND_ROWS[:, 0]]) < RAISED_MAX_OFFSET
    side = is_raised.sum(0).argmax()
    frames = hands[is_raised[:, side], side]
    if len(frames) < MIN_FRAME_COUNT:
        raise BadInput(
            f"{sample.path} has fewer than {MIN_FRAME_COUNT} frames of a raised hand. Record it again."
        )
    # The palm's width substitutes for its length when the fingers point at the camera.
    palm_lengths = np.maximum(
        np.abs(frames[:, KNUCKLE] - frames[:, 0]), 1.5 * np.abs(frames[:, 5] - frames[:, 17])
    )
    frames = frames / max(np.median(palm_lengths), 1)
    speeds = np.abs(np.gradient(frames.mean(1), clip.t[is_raised[:, side]]))
    slow_indices = np.flatnonzero(speeds <= max(MAX_TRAVEL_SPEED, np.median(speeds)))
    return interpolate_keyframes(frames[slow_indices[0] : slow_indices[-1] + 1])
