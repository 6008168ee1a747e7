"""A person at rest, built from the rest frames of their clips, with synthetic fidgeting.

This shares no code with the synthetic gestures of training.
"""

from collections.abc import Sequence

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import HANDS, KNUCKLE, POSE, WRISTS, Array
from edge_islr.features.body import find_raised_span, fit_body_frame
from edge_islr.features.settings import LandmarkSequence
from edge_islr_train.augmentation.concatenation import CLIP_ARMS, concatenate_sequences

PAUSE_RANGE_S = (2, 8)
# Each fidget of the left hand has an anchor, a target (shoulder widths from the anchor), the hand's scale
# factor at the target, and the amplitude of its oscillation (shoulder widths).
FIDGETS = {
    "shift in the lap": ("neck", 0.3 + 1.1j, 1.0, 0.05),
    "tug at the shirt": ("neck", 0.1 + 0.6j, 1.0, 0.03),
    "scratch the other arm": ("neck", -0.5 + 0.5j, 1.0, 0.05),
    "rub the neck": ("neck", 0.2 - 0.2j, 1.0, 0.04),
    "scratch the cheek": ("nose", 0.2 + 0.15j, 1.0, 0.02),
    "touch the hair": ("nose", 0.35 - 0.35j, 1.0, 0.04),
    "reach for the screen": ("neck", 0.3 + 0.6j, 1.5, 0.0),
}


def generate_fidgeting(
    clips: Sequence[Clip], duration_s: float, rng: np.random.Generator
) -> tuple[Clip, list[tuple[float, str]]]:
    """Return a clip of `duration_s`, and the start time and name of each fidget in it."""
    rests = []
    hands = []
    for clip in clips:
        if (body := fit_body_frame(clip.xy, clip.size)) and (span := find_raised_span(clip)):
            landmarks = body.to_body_coordinates(clip.xy)
            masks = clip.t < span[0] - 0.3, clip.t > span[1] + 0.3
            rests += [LandmarkSequence(landmarks[mask], clip.t[mask]) for mask in masks if mask.sum() > 2]
            for side, rows in enumerate(HANDS):  # Collect each hand's last detection, at or near rest.
                hand = landmarks[~np.isnan(landmarks[:, rows.start, 0]), rows][-1:] @ [1, 1j]
                hands += list(-hand.conj() if side else hand)
            last_geometry = body, clip.size
    parts = [rests[index] for index in rng.integers(len(rests), size=round(duration_s * 2))]
    sequence, _ = concatenate_sequences(parts, rng.uniform(0.5, 1, len(parts) - 1).tolist(), CLIP_ARMS)
    sequence = sequence.slice_time(0, duration_s)
    landmarks = sequence.landmarks @ [1, 1j]
    start = rng.uniform(*PAUSE_RANGE_S)
    fidgets = []
    while start < duration_s - 5:
        name = str(rng.choice(list(FIDGETS)))
        fidgets.append((start, name))
        start += _add_fidget(
            landmarks, sequence.timestamps - start, name, hands[rng.integers(len(hands))], rng
        )
        start += rng.uniform(*PAUSE_RANGE_S)
    body, size = last_geometry
    xy = np.stack([landmarks.real, landmarks.imag], -1) / body.scale + body.origin
    return Clip(xy.astype(np.float32), sequence.timestamps, size), fidgets


def _add_fidget(landmarks: Array, t: Array, name: str, hand: Array, rng: np.random.Generator) -> float:
    """Move one hand of the complex `landmarks` to the target and back, from `t` = 0. Return the seconds."""
    anchor, target, scale, amplitude = FIDGETS[name]
    side = rng.integers(2)
    transition_s = rng.uniform(0.4, 0.9)
    hold_s = rng.uniform(0.2, 2.5)
    key_times = [0, transition_s, transition_s + hold_s, 2 * transition_s + hold_s]
    frames = np.flatnonzero((t > 0) & (t < key_times[-1]))
    ramp = np.interp(t[frames], key_times, [0, 1, 1, 0])
    progress = (ramp * ramp * (3 - 2 * ramp))[:, None]
    target += complex(*rng.normal(0, 0.1, 2))
    if anchor == "nose":
        target += 1j * landmarks[frames[0], POSE.start].imag
    oscillation = amplitude * np.exp(1j * rng.uniform(0, 7)) * np.sin(t[frames, None] * rng.uniform(10, 25))
    knuckle = (1 - progress) * (0.4 + 1.5j) + progress * (target + oscillation)
    # The hand points along the forearm, from an elbow at the side.
    rotation = np.angle(knuckle - (0.65 + 0.85j)) + rng.normal(0, 0.2) - np.angle(hand[KNUCKLE] - hand[0])
    moved = knuckle + (hand - hand[KNUCKLE]) * np.exp(1j * rotation) * (1 + (scale - 1) * progress)
    moved += rng.normal(0, 0.004, moved.shape) + 1j * rng.normal(0, 0.004, moved.shape)
    landmarks[frames, HANDS[side]] = -moved.conj() if side else moved
    landmarks[frames, WRISTS[side]] = landmarks[frames, HANDS[side].start]
    return key_times[-1]
