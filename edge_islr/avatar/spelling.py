"""The avatar's LIBRAS fingerspelling. A landmark is x + iy, in shoulder widths from the neck."""

import json
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from edge_islr.avatar.figure import draw_avatar
from edge_islr.avatar.trajectories import REST_POSITIONS, REST_S, TRANSITION_S
from edge_islr.core.skeleton import KNUCKLE, Array
from edge_islr.utils.errors import BadInput

POSES_PATH = Path(__file__).with_name("spelling.json")

WRIST_POSITION = -0.62 + 0.2j  # In front of the right shoulder, clear of the face.
HOLD_S = 0.5
MOVEMENT_S = 0.8
CHARACTER_TRANSITION_S = 0.25
DOUBLE_SLIDE = -0.24  # A doubled character slides away from the body's midline.


@dataclass(frozen=True)
class SpellingTrajectory:
    """The right hand's keyframes for one entry, from rest to rest."""

    times: Array
    keyframes: Array
    """(len(times), 21) landmarks."""
    character_spans: list[tuple[str, float, float]]
    """Each character, with the times at which its hold or movement starts and ends."""

    @property
    def total_seconds(self) -> float:
        return float(self.times[-1])

    def sample_hands(self, time_s: float) -> Array:
        """Return the (2, 21) landmarks of the left and right hands, as `AvatarTrajectory` does."""
        right = np.array([np.interp(time_s, self.times, path) for path in self.keyframes.T])
        left = self.keyframes[0] - self.keyframes[0, KNUCKLE] + REST_POSITIONS[0]
        return np.array([left, right])


@cache
def load_character_poses() -> dict[str, Array]:
    """Return each character's (K, 21) keyframes, relative to the first wrist. K is 1 for a static one."""
    poses = json.loads(POSES_PATH.read_bytes())
    return {character: np.array(keyframes) @ [1, 1j] for character, keyframes in poses.items()}


def build_spelling_trajectory(text: str) -> SpellingTrajectory:
    """Spell `text` without its accents, spaces and punctuation. Raises BadInput for other characters."""
    poses = load_character_poses()
    characters = _list_characters(text)
    durations_s = [0, REST_S]
    keyframes: list[Array] = []
    spans = []
    slide = 0.0
    for index, character in enumerate(characters):
        is_double = index > 0 and character == characters[index - 1]
        slide = DOUBLE_SLIDE - slide if is_double else slide
        pose = poses[character]
        stroke_s = MOVEMENT_S if len(pose) > 1 else HOLD_S
        pose = pose if len(pose) > 1 else pose[[0, 0]]
        durations_s.append(CHARACTER_TRANSITION_S if index else TRANSITION_S)
        spans.append((character, sum(durations_s), sum(durations_s) + stroke_s))
        durations_s += [stroke_s / (len(pose) - 1)] * (len(pose) - 1)
        keyframes += list(pose + WRIST_POSITION + slide)
    first_rest, last_rest = (
        hand - hand[KNUCKLE] + REST_POSITIONS[1] for hand in (keyframes[0], keyframes[-1])
    )
    times = np.cumsum([*durations_s, TRANSITION_S, REST_S])
    return SpellingTrajectory(times, np.array([first_rest] * 2 + keyframes + [last_rest] * 2), spans)


def generate_spelling_images(text: str, fps: float = 30) -> Iterator[tuple[float, Array]]:
    """Yield the timestamps and RGB images of the avatar spelling `text`."""
    trajectory = build_spelling_trajectory(text)
    for time_s in np.arange(0, trajectory.total_seconds, 1 / fps).tolist():
        yield time_s, draw_avatar(trajectory.sample_hands(time_s))


def _list_characters(text: str) -> list[str]:
    poses = load_character_poses()
    characters = [
        character if character in poses else unicodedata.normalize("NFKD", character)[0]
        for character in unicodedata.normalize("NFC", text.upper())
        if character.isalnum()
    ]
    if not characters or not poses.keys() >= set(characters):
        raise BadInput("The avatar cannot spell this text. Use the letters A to Z and Ç, and the digits.")
    return characters
