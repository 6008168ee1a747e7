"""Landmark clips of three synthetic signs, for tests that need no recordings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge_islr.core.clips import Clip, save_clip
from edge_islr.core.skeleton import FACE, LANDMARK_COUNT, LEFT_HAND, POSE, RIGHT_HAND, Array

LABEL_CYCLE = ["olá", "maçã", "sim"] * 30
IMAGE_SIZE = (640, 480)
REST_POSITION = -0.5 + 1.5j
# The right wrist's trajectory over a sign, in shoulder widths from the neck, and how far the fingers reach.
SIGNS = {
    "maçã": (lambda u: -0.1 - 0.4j + 0.15 * np.exp(4j * np.pi * u), 0.4),
    "olá": (lambda u: -0.9 - 0.2j + 0.25 * np.sin(6 * np.pi * u), 1.0),
    "sim": (lambda u: -0.3 + 0.4j + 0.15j * np.sin(4 * np.pi * u), 0.7),
}
# The fixed pose landmarks, by index.
BODY_LANDMARKS = {
    0: -0.7j,
    2: 0.1 - 0.8j,
    5: -0.1 - 0.8j,
    9: 0.08 - 0.55j,
    10: -0.08 - 0.55j,
    11: 0.5,
    12: -0.5,
    13: 0.6 + 0.8j,
    14: -0.6 + 0.8j,
    15: -REST_POSITION.conjugate(),
}


def make_hand(reach: float) -> Array:
    fingers = [
        -0.12j * np.exp(0.3j * (2 - f)) * (1 + reach * joint / 3) for f in range(5) for joint in range(4)
    ]
    return np.array([0, *fingers])


def make_sign_clip(label: str | None, seed: int = 0, fps: float = 15, seconds: float = 1.2) -> Clip:
    """One sign from rest to rest, or only rest if `label` is None."""
    rng = np.random.default_rng(seed)
    trajectory, reach = SIGNS[label or "sim"]
    t = np.arange(0, seconds + 1.4, 1 / fps)
    raised_fraction = np.interp(t, [0.4, 0.7, 0.7 + seconds, 1.0 + seconds], [0, 1, 1, 0]) * (
        label is not None
    )
    wrist = (
        REST_POSITION
        + raised_fraction * (trajectory(np.clip((t - 0.7) / seconds, 0, 1)) - REST_POSITION)
        + complex(*rng.normal(0, 0.04, 2))
    )

    landmarks = np.full((len(t), LANDMARK_COUNT), complex(np.nan, np.nan))
    landmarks[:, FACE] = -0.7j + 0.2 * np.exp(1j * np.arange(468))
    landmarks[:, RIGHT_HAND] = wrist[:, None] + make_hand(reach)
    landmarks[:, LEFT_HAND] = -REST_POSITION.conjugate() - make_hand(0.5).conj()
    pose = landmarks[:, POSE]
    pose[:, list(BODY_LANDMARKS)] = list(BODY_LANDMARKS.values())
    pose[:, 16] = wrist
    pixels = landmarks * rng.uniform(110, 150) + complex(*rng.normal((320, 200), 15))
    xy = np.stack([pixels.real, pixels.imag], -1) / IMAGE_SIZE
    return Clip(xy.astype(np.float32), t, IMAGE_SIZE, "generated")


def make_sign_stream(
    labels: Sequence[str | None], fps: float = 15
) -> tuple[Clip, list[tuple[str, float, float]]]:
    """One clip of several signs, and each one's (label, start, end)."""
    clips = [make_sign_clip(label, seed=99, fps=fps) for label in labels]
    step = clips[0].t[1]
    length = len(clips[0].t)
    truth = [(label, i * length * step, (i + 1) * length * step) for i, label in enumerate(labels) if label]
    xy = np.concatenate([clip.xy for clip in clips])
    return Clip(xy, np.arange(len(xy)) * step, IMAGE_SIZE), truth


def write_dataset(root: Path, signers: Sequence[str] = ("p1", "p2", "p3"), recording_count: int = 4) -> Path:
    rows = ["path,label,signer"]
    for signer in signers:
        for label in SIGNS:
            for index in range(recording_count):
                name = f"{signer}/{label}-{index}.npz"
                save_clip(make_sign_clip(label, seed=len(rows)), root / name)
                rows.append(f"{name},{label},{signer}")
    (root / "manifest.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return root


def generate_moving_frames(count, fps=15):
    """Coloured blocks that slide sideways, with a red corner at the top left."""
    blocks = np.random.default_rng(0).integers(0, 255, (15, 20, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    for index in range(count):
        image = np.roll(blocks, 3 * index, axis=1)
        image[:24, :24] = (255, 0, 0)
        yield index / fps, image
