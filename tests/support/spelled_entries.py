"""Splices runs of isolated characters into landmark clips of whole entries.

A run is (frames, 21) complex landmarks of a right hand in palm lengths, from its first wrist position.
This splicer shares no code with the one that generates the training data.
"""

from dataclasses import dataclass

import numpy as np

from edge_islr.avatar.spelling import load_character_poses
from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import KNUCKLE, LANDMARK_COUNT, LEFT_HAND, POSE, RIGHT_HAND, SHOULDERS, WRISTS

FRAME_SIZE = (640, 480)
NECK_PIXEL = 320 + 200j
SHOULDER_WIDTH_PIXELS = 170
PALM_LENGTH = 0.27  # In shoulder widths, as are the positions.
SPELLING_POSITION = -0.55 + 0.15j
REST_POSITION = -0.5 + 1.6j
RUN_FPS = 30  # The recordings have no timestamps, so this rate is assumed.
MOVING_LETTERS = "HJKXZÇ"
MIN_MOVEMENT_S = 0.6


@dataclass(frozen=True)
class SplicedEntry:
    clip: Clip
    character_starts: list[float]
    """The time at which each character's run begins."""


def load_runs(data_directory):
    """Return {source: {character: [run]}}. `a-moving` is merged into `a`, which is the same person."""
    runs = {}
    with np.load(data_directory / "handshapes" / "libras-test.npz") as arrays:
        hands = arrays["xy"].astype(float) @ [1, 1j]
        labels = arrays["label"]
        sources = arrays["source"]
        run_ids = arrays["run"]
    for run_id in np.unique(run_ids):
        rows = np.flatnonzero(run_ids == run_id)
        character = str(labels[rows[0]])
        source = str(sources[rows[0]]).removesuffix("-moving")
        runs.setdefault(source, {}).setdefault(character, []).append(_normalize_run(hands[rows], character))
    return runs


def build_avatar_runs():
    """Return {character: [run]} from the avatar's poses."""
    return {character: [pose / PALM_LENGTH] for character, pose in load_character_poses().items()}


def _normalize_run(run, character):
    """Scale `run` to palm lengths, and mirror it if it is a left hand, so that an entry uses one hand."""
    run = run - run[0, 0]
    if not run[:, 0].any():  # Some runs change hands between two frames, which no held hand does.
        for index in range(1, len(run)):
            if abs(run[index] + run[index - 1].conj()).sum() < abs(run[index] - run[index - 1]).sum():
                run[index] = -run[index].conj()
    sizes = np.maximum(abs(run[:, KNUCKLE] - run[:, 0]), 1.5 * abs(run[:, 5] - run[:, 17]))
    reference = load_character_poses()[character][0]
    is_left = np.dot(run[0].real - run[0].real.mean(), reference.real) < 0
    return (-run.conj() if is_left else run) / np.median(sizes)


def splice_entry(runs, text, rng, *, rate=1.5, fps=30, is_left=False, double=None, period_jitter=0.1):
    """Return `text` spelled at `rate` characters a second, from rest to rest.

    A transition takes 25 to 50% of a character's time, and is linear or eased, with the fingers in or out of
    phase. `double` is "slide" or "bounce"; by default, each double takes one at random.
    Each character's time differs from 1 / `rate` by at most the fraction `period_jitter`.
    """
    times = []
    hands = []
    starts = []
    position = SPELLING_POSITION / PALM_LENGTH
    for index, character in enumerate(text):
        period_s = rng.uniform(1 - period_jitter, 1 + period_jitter) / rate
        transition_s = min(rng.uniform(0.25, 0.5) * period_s, 0.4)
        bounce = 0
        if index and character == text[index - 1]:
            if (double or rng.choice(["slide", "bounce"])) == "slide":
                position -= rng.uniform(0.5, 1.2)
            else:
                bounce = 1j * rng.uniform(0.35, 0.7)
        else:
            run = runs[character][rng.integers(len(runs[character]))]
            position += complex(*rng.normal(0, 0.08, 2))
        stroke, stroke_s = _select_stroke(run, character, period_s - transition_s, rng)
        stroke = stroke + position
        if not index:
            times += [0, 0.5]
            hands += [stroke[0] - stroke[0, 0] + REST_POSITION / PALM_LENGTH] * 2
            transition_s = rng.uniform(0.3, 0.5)
        _append_transition(times, hands, stroke[0], transition_s, bounce, rng)
        starts.append(times[-1])
        times += list(times[-1] + np.linspace(0, stroke_s, len(stroke))[1:])
        hands += list(stroke[1:])
    rest = hands[-1] - hands[-1][0] + REST_POSITION / PALM_LENGTH
    _append_transition(times, hands, rest, rng.uniform(0.3, 0.5), 0, rng)
    t = np.arange(rng.uniform(0, 1 / fps), times[-1] + 0.8, 1 / fps)
    sampled = np.array([np.interp(t, times, path) for path in np.array(hands).T]).T
    return SplicedEntry(build_clip(t, sampled * PALM_LENGTH, is_left=is_left), starts)


def _select_stroke(run, character, duration_s, rng):
    """Return a moving letter's whole run, or at most `duration_s` of a static one, and its duration."""
    if character in MOVING_LETTERS and len(run) > 1:
        return run, max(duration_s, MIN_MOVEMENT_S)
    frame_count = min(round(duration_s * RUN_FPS) + 1, len(run))
    start = rng.integers(len(run) - frame_count + 1)
    return run[start : start + frame_count] if len(run) > 1 else run[[0, 0]], duration_s


def _append_transition(times, hands, target, duration_s, bounce, rng):
    phases = np.linspace(0, 1, 9)[1:, None]
    weights = phases if rng.random() < 0.4 else (1 - np.cos(np.pi * phases)) / 2
    finger_exponents = np.r_[1, np.repeat(np.exp(rng.normal(0, rng.choice([0, 0.3]), 5)), 4)]
    travel = target[0] - hands[-1][0]
    poses = hands[-1] + weights * travel + weights**finger_exponents * (target - hands[-1] - travel)
    hands += list(poses + bounce * np.sin(np.pi * phases))
    times += list(times[-1] + duration_s * phases[:, 0])


def build_clip(t, hands, *, is_left=False):
    """Return a clip of a body with the (T, 21) right `hands`, in shoulder widths, or of its mirror image."""
    landmarks = np.full((len(t), LANDMARK_COUNT), complex(np.nan, np.nan))
    landmarks[:, SHOULDERS] = [0.5, -0.5]
    landmarks[:, POSE.start] = -0.55j
    landmarks[:, WRISTS] = [-REST_POSITION.conjugate(), REST_POSITION]
    hands = -hands.conj() if is_left else hands
    landmarks[:, LEFT_HAND if is_left else RIGHT_HAND] = hands
    landmarks[:, WRISTS[not is_left]] = hands[:, 0]
    pixels = NECK_PIXEL + SHOULDER_WIDTH_PIXELS * landmarks
    return Clip((np.stack([pixels.real, pixels.imag], -1) / FRAME_SIZE).astype(np.float32), t, FRAME_SIZE)
