"""Splices tokens into one long stream with a label for each step. Lengths are in palm lengths."""

from dataclasses import dataclass

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.recognition.spelling.features import STEP_S, WINDOW_OFFSETS, gather_windows
from edge_islr.recognition.spelling.model import SHAPE_CHANGE, TRAVEL
from edge_islr_train.spelling.tokens import KEYFRAME_COUNT, OTHER_LABEL, Tokens

UNLABELED = -1
_TRANSITION_PHASES = np.array([0.2, 0.5, 0.8])
_FINGER_OF_LANDMARK = np.r_[0, np.repeat(np.arange(1, 6), 4)]


@dataclass(frozen=True)
class SplicingParameters:
    """Pairs are the bounds of uniform distributions."""

    transition_s: tuple[float, float] = (0.1, 0.42)
    hold_s: tuple[float, float] = (0.12, 0.8)
    movement_s: tuple[float, float] = (0.22, 0.9)
    pause_s: tuple[float, float] = (0.0, 0.4)  # Before and after a movement.
    double_fraction: float = 0.2
    # Within a hold, the tracker may jump to another estimate of the pose, or to its mirror image.
    jump_fraction: float = 0.3
    jump_s: tuple[float, float] = (0.02, 0.12)
    flip_fraction: float = 0.1
    slide: tuple[float, float] = (0.3, 1.6)
    bounce: tuple[float, float] = (0.22, 0.9)
    reach_fraction: float = 0.08  # The fraction of transitions that raise or lower the hand.
    reach: tuple[float, float] = (1.5, 4.0)
    drift_per_s: float = 0.16  # The standard deviation of a held hand's velocity.
    unlabeled_keyframe_count: int = 3  # The start of a movement does not yet identify the character.


SPLICING = SplicingParameters()


@dataclass(frozen=True)
class Stream:
    steps: Array
    """(T, 21) complex landmarks."""
    labels: Array
    """(T, 3) the class index, and whether the shape changes and the hand travels. Any may be UNLABELED."""

    def sample_windows(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return `count` labeled windows with simulated tracking noise, and their labels."""
        indices = rng.integers(len(self.labels), size=2 * count)
        indices = indices[(self.labels[indices] != UNLABELED).any(1)][:count]
        return add_tracking_noise(gather_windows(self.steps, indices), rng), self.labels[indices]


def add_tracking_noise(windows: Array, rng: np.random.Generator) -> Array:
    """Add jitter, a random aspect ratio and a random mirroring to (N, steps, 21) `windows`."""
    shape = (len(windows), len(WINDOW_OFFSETS))
    levels = np.exp(rng.uniform(np.log(0.003), np.log(0.045), (len(windows), 1, 1))).astype(np.float32)
    finger_jitter = _sample_complex_normal(rng, (*shape, 6))[..., _FINGER_OF_LANDMARK]
    jitter = 0.4 * _sample_complex_normal(rng, (*shape, 21)) + 0.6 * finger_jitter
    wrists = windows[..., :1]
    wobbles = np.exp(rng.uniform(np.log(0.003), np.log(0.08), levels.shape)).astype(np.float32)
    scales = 1 + wobbles * _sample_complex_normal(rng, (*shape, 1))
    windows = (
        wrists
        + (windows - wrists) * scales
        + levels * (jitter + 0.6 * _sample_complex_normal(rng, (*shape, 1)))
    )
    aspects = np.exp(rng.normal(-0.05, 0.2, (len(windows), 1, 1))) * rng.choice([-1, 1], (len(windows), 1, 1))
    windows.real *= aspects
    return windows


def splice_stream(tokens: Tokens, characters: str, rng: np.random.Generator) -> Stream:
    """Shuffle and join `tokens`. The classes are `characters`, and then any other handshape."""
    order = rng.permutation(len(tokens.labels))
    order = np.repeat(order, 1 + (rng.random(len(order)) < SPLICING.double_fraction))
    order = np.repeat(order, 1 + (rng.random(len(order)) < SPLICING.jump_fraction))
    count = len(order)
    labels = tokens.labels[order]
    is_repeat = (labels == np.roll(labels, 1)) & (labels != OTHER_LABEL)
    jump_probability = SPLICING.jump_fraction / (SPLICING.jump_fraction + SPLICING.double_fraction)
    is_jump = is_repeat & (rng.random(count) < jump_probability) & ~tokens.is_moving[order]
    is_double = is_repeat & ~is_jump
    is_bounce = is_double & (rng.random(count) < 0.5)
    # The tokens of one form are adjacent, so a jump is to another performance of the same form.
    neighbors = np.maximum(order - 1, 0)
    is_replaced = is_jump & (tokens.labels[neighbors] == labels) & ~tokens.is_moving[neighbors]
    order = np.where(is_replaced, neighbors, order)
    keyframes = tokens.keyframes[order] * np.exp(rng.normal(0, 0.07, (count, 1, 1))).astype(np.float32)
    is_flipped = is_jump & (rng.random(count) < SPLICING.flip_fraction)
    keyframes[is_flipped] = -keyframes[is_flipped].conj()
    has_movement = np.abs(keyframes - keyframes[:, :1]).max((1, 2)) > 0.2

    stroke_s = np.where(
        has_movement, rng.uniform(*SPLICING.movement_s, count), rng.uniform(*SPLICING.hold_s, count)
    )
    # A held hand drifts, turns and relaxes slightly.
    elapsed_s = (stroke_s[:, None] * np.linspace(0, 1, KEYFRAME_COUNT))[..., None].astype(np.float32)
    keyframes *= 1 + 0.09 * elapsed_s * _sample_complex_normal(rng, (count, 1, 1))
    keyframes += 0.05 * elapsed_s * _sample_complex_normal(rng, (count, 1, 21))
    keyframes += SPLICING.drift_per_s * elapsed_s * _sample_complex_normal(rng, (count, 1, 1))

    previous = np.roll(keyframes[:, -1], 1, axis=0)
    previous = previous - previous[:, :1]
    shifts = _sample_shifts(is_double, is_bounce, rng) * ~is_jump
    transitions = _sample_transitions(previous - shifts[:, None], keyframes[:, 0], is_bounce, rng)
    knots = np.concatenate([transitions, keyframes[:, :1], keyframes, keyframes[:, -1:]], 1)
    knots += (shifts + np.roll(keyframes[:, -1, 0], 1)).cumsum()[:, None, None]

    # Each duration and target belongs to the interval that ends at its knot.
    pauses_s = rng.uniform(*SPLICING.pause_s, (2, count, 1)) * has_movement[:, None] + 1e-3
    transitions_s = np.where(
        is_jump, rng.uniform(*SPLICING.jump_s, count), rng.uniform(*SPLICING.transition_s, count)
    )
    durations_s = np.hstack(
        [
            transitions_s[:, None] * np.diff([0, *_TRANSITION_PHASES, 1]),
            pauses_s[0],
            np.repeat(stroke_s[:, None] / (KEYFRAME_COUNT - 1), KEYFRAME_COUNT - 1, axis=1),
            pauses_s[1],
        ]
    )
    class_indices = {label: index for index, label in enumerate([*characters, OTHER_LABEL])}
    targets = np.zeros((count, knots.shape[1], 3), int)
    targets[..., 0] = [[class_indices[label]] for label in labels]
    targets[~is_jump, :4] = UNLABELED
    targets[~is_repeat, 1:3, SHAPE_CHANGE] = 1
    targets[~is_repeat & (np.abs(shifts) < SPLICING.slide[0] / 2), 1:3, TRAVEL] = 0
    targets[is_double | (np.abs(shifts) > SPLICING.reach[0]), 1:3, TRAVEL] = 1
    targets[tokens.is_moving[order], 4 : 5 + SPLICING.unlabeled_keyframe_count, 0] = UNLABELED
    return _resample_knots(knots.reshape(-1, 21), durations_s.ravel().cumsum(), targets.reshape(-1, 3))


def _sample_shifts(is_double: Array, is_bounce: Array, rng: np.random.Generator) -> Array:
    """Return the wrist's displacement in the transition before each token."""
    count = len(is_double)
    signs = rng.choice([-1, 1], count)
    directions = signs * np.exp(1j * rng.normal(0, 0.3, count))
    shifts = _sample_complex_normal(rng, (count,)) * rng.uniform(0, 0.3, count) * np.where(is_bounce, 0.3, 1)
    shifts = np.where(is_double & ~is_bounce, directions * rng.uniform(*SPLICING.slide, count), shifts)
    is_reach = rng.random(count) < SPLICING.reach_fraction
    return np.where(is_reach, 1j * directions * rng.uniform(*SPLICING.reach, count), shifts)


def _sample_transitions(first: Array, last: Array, is_bounce: Array, rng: np.random.Generator) -> Array:
    """Return (N, 3, 21) poses between the (N, 21) poses `first` and `last`."""
    count = len(first)
    phases = _TRANSITION_PHASES[:, None]
    arc = np.sin(np.pi * phases)
    easing = rng.random((count, 1, 1)) * (phases * phases * (3 - 2 * phases) - phases)
    finger_leads = (rng.normal(size=(count, 1, 6)) * rng.uniform(0, 0.2, (count, 1, 1)))[
        ..., _FINGER_OF_LANDMARK
    ]
    wrist_travel = (last - first)[:, None, :1]
    shape_change = (last - first)[:, None] - wrist_travel
    poses = (
        first[:, None] + (phases + easing) * (wrist_travel + shape_change) + arc * finger_leads * shape_change
    )
    bounces = rng.uniform(*SPLICING.bounce, count) * 1j * np.exp(1j * rng.normal(0, 0.5, count))
    bounces *= rng.choice([-1, 1], count) * is_bounce
    return (poses + arc * bounces[:, None, None]).astype(np.complex64)


def _resample_knots(knots: Array, knot_times: Array, targets: Array) -> Stream:
    times = np.arange(knot_times[0] + STEP_S, knot_times[-1], STEP_S)
    after = np.searchsorted(knot_times, times)
    weights = ((knot_times[after] - times) / (knot_times[after] - knot_times[after - 1])).astype(np.float32)
    return Stream(knots[after] + weights[:, None] * (knots[after - 1] - knots[after]), targets[after])


def _sample_complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
