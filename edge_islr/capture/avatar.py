"""The avatar as a frame source."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from edge_islr.avatar.figure import FRAME_SIZE, draw_avatar
from edge_islr.avatar.spelling import SpellingTrajectory, build_spelling_trajectory
from edge_islr.avatar.trajectories import AvatarTrajectory, load_starter_trajectories
from edge_islr.capture.frame import Frame

FPS = 30
DEMO_SIGNS = (
    "amarelo",
    "cinco",
    "américa",
    "conhecer",
    "aluno",
    "espelho",
    "filho",
    "banco",
    "barulho",
    "vontade",
)
"""The starter model recognises these signs in the rendered avatar with a wide confidence margin."""
DEMO_NAME = "Lucas"
"""The avatar spells it after `DEMO_SIGNS`."""


def generate_avatar_frames(
    signs: Sequence[str] = (*DEMO_SIGNS, DEMO_NAME), *, repeat: bool = False, skip_s: float = 0.0
) -> Iterator[Frame]:
    """Each of `signs` is a label of the starter model, or `DEMO_NAME`."""
    schedule = _build_schedule(signs)
    first_index = int(skip_s * FPS)
    for index in itertools.count(first_index) if repeat else range(first_index, len(schedule)):
        sign, offset_s = schedule[index % len(schedule)]
        hands = _get_trajectory(sign).sample_hands(offset_s)
        yield Frame(index / FPS, FRAME_SIZE, draw_avatar(hands))


def get_sign_at(t: float) -> str:
    """Return the sign, or `DEMO_NAME`, at stream time `t` in the demo's loop."""
    schedule = _build_schedule((*DEMO_SIGNS, DEMO_NAME))
    return schedule[int(t * FPS) % len(schedule)][0]


@cache
def _get_trajectory(sign: str) -> AvatarTrajectory | SpellingTrajectory:
    return build_spelling_trajectory(sign) if sign == DEMO_NAME else load_starter_trajectories()[sign]


def _build_schedule(signs: Sequence[str]) -> list[tuple[str, float]]:
    """Return each frame's sign and its offset within that sign, in seconds."""
    return [
        (sign, offset_s)
        for sign in signs
        for offset_s in np.arange(0, _get_trajectory(sign).total_seconds, 1 / FPS).tolist()
    ]
