"""Transforms of a clip. Only `reverse_time` may change its label."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import HAND_ROWS, KNUCKLE, MIRROR_ROWS, WRISTS
from edge_islr.features.body import KNUCKLES, fit_body_frame
from edge_islr.features.resampling import interpolate_linear

IDLE_HAND_POSES = {
    "belly": (0.1 + 0.85j, -1),
    "chest": (0.15 + 0.35j, -0.87 - 0.5j),
    "ear": (0.4 - 0.6j, -1j),
}
"""A left hand's middle knuckle position, in shoulder widths from the neck, and its direction."""


def scale_and_shift(clip: Clip, scale: float = 1, shift: tuple[float, float] = (0, 0)) -> Clip:
    return replace(clip, xy=((clip.xy - 0.5) * scale + 0.5 + shift).astype(np.float32))


def mirror_horizontally(clip: Clip) -> Clip:
    return replace(clip, xy=(clip.xy[:, MIRROR_ROWS] * [-1, 1] + [1, 0]).astype(np.float32))


def pad_to_portrait(clip: Clip) -> Clip:
    """Centre the clip's pixels in a 9:16 image."""
    size = (clip.size[0], clip.size[0] * 16 // 9)
    return replace(clip, xy=((clip.xy - 0.5) * clip.size / size + 0.5).astype(np.float32), size=size)


def resample_to_fps(clip: Clip, fps: float) -> Clip:
    """Resample the clip to `fps` by linear interpolation. Next to a gap, the nearer frame is used."""
    t = np.arange(clip.t[0], clip.t[-1], 1 / fps)
    interpolated = interpolate_linear(clip.xy, clip.t, t)
    nearest = clip.xy[abs(t[:, None] - clip.t).argmin(1)]
    return replace(clip, xy=np.where(np.isnan(interpolated), nearest, interpolated).astype(np.float32), t=t)


def drop_random_frames(clip: Clip) -> Clip:
    """Drop a fifth of the frames at random."""
    kept = np.random.default_rng(0).random(len(clip.t)) > 0.2
    return replace(clip, xy=clip.xy[kept], t=clip.t[kept])


def scale_speed(clip: Clip, speed: float) -> Clip:
    """Play the clip `speed` times as fast, as a camera with the same frame rate would see it."""
    return resample_to_fps(replace(clip, t=clip.t / speed), 1 / np.median(np.diff(clip.t)))


def reverse_time(clip: Clip) -> Clip:
    return replace(clip, xy=clip.xy[::-1], t=clip.t[-1] - clip.t[::-1])


def find_idle_side(clip: Clip) -> int | None:
    """Return the side of the hand that a one-handed sign leaves down, or None if the sign uses both."""
    frame = fit_body_frame(clip.xy, clip.size)
    raised = (frame.compute_vertical_offset(clip.xy[:, KNUCKLES]) < 0.8).sum(0) if frame else np.zeros(2)
    return int(raised.argmin()) if raised.min() < 0.1 * raised.max() else None


def add_idle_hand(clip: Clip, side: int, pose_name: str) -> Clip:
    """Hold the hand of `side` at IDLE_HAND_POSES[pose_name], swaying, with the other hand's mean shape."""
    body = fit_body_frame(clip.xy, clip.size)
    assert body
    rng = np.random.default_rng(0)
    xy = clip.xy.copy()
    other = body.to_body_coordinates(xy[:, HAND_ROWS[1 - side]]) @ [1, 1j]
    raised = other[other[:, KNUCKLE].imag < 0.8]
    centred = raised - raised[:, KNUCKLE, None]
    shape = (centred * np.exp(-1j * np.angle(-centred[:, :1]))).mean(0)
    knuckle, direction = IDLE_HAND_POSES[pose_name]
    sway = 0.015 * (np.sin(clip.t * 1.3) + 1j * np.sin(clip.t * 0.7))[:, None]
    hand = knuckle + shape * direction + sway + rng.normal(0, 0.005, (len(xy), 21, 2)) @ [1, 1j]
    landmarks = np.stack([hand.real * (-1 if side else 1), hand.imag], -1) / body.scale + body.origin
    xy[:, HAND_ROWS[side]] = landmarks
    xy[:, WRISTS[side]] = landmarks[:, 0]
    return replace(clip, xy=xy)


TRANSFORMS: dict[str, Callable[[Clip], Clip]] = {
    "unchanged": lambda clip: clip,
    "moved": partial(scale_and_shift, shift=(0.25, -0.1)),
    "farther": partial(scale_and_shift, scale=0.5),
    "nearer": partial(scale_and_shift, scale=1.5),
    "other hand": mirror_horizontally,
    "portrait image": pad_to_portrait,
    **{f"{fps} fps": partial(resample_to_fps, fps=fps) for fps in (10, 30, 60)},
}
