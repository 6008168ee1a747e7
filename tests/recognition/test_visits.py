"""Detection of a new visit."""

from dataclasses import replace

import numpy as np
import pytest

from edge_islr.core.clips import load_clip
from edge_islr.core.config import Area
from edge_islr.core.skeleton import HAND_ROWS, SHOULDERS
from edge_islr.core.track import Track
from edge_islr.datasets.reading import read_dataset
from edge_islr.recognition.presence import Presence
from queues import (
    GAPS_S,
    find_visit_starts,
    format_missed_visits,
    iter_signer_pairs,
    make_clip_queue,
)
from synthetic import make_sign_clip


def mask_frames(clip, start, seconds):
    xy = clip.xy.copy()
    xy[(clip.t >= start) & (clip.t < start + seconds)] = np.nan
    return replace(clip, xy=xy)


@pytest.mark.parametrize("fps", [10, 15, 30, 60])
def test_a_tracking_dropout_or_an_occlusion_ends_no_visit_and_a_short_absence_at_rest_does(fps):
    clip = make_sign_clip("maçã", fps=fps)
    assert (
        len(find_visit_starts(mask_frames(clip, 0.09, 0.1)))
        == len(find_visit_starts(mask_frames(clip, 0.85, 1.0)))
        == 1
    )
    assert len(find_visit_starts(mask_frames(make_sign_clip(None, fps=fps), 0.99, 0.3))) == 2


def test_somebody_else_who_appears_while_the_signer_is_occluded_starts_a_visit():
    clip = mask_frames(make_sign_clip("maçã"), 0.85, 0.5)
    clip.xy[clip.t > 1] += 0.08
    assert len(find_visit_starts(clip)) == 2


@pytest.mark.parametrize("gap_s", GAPS_S)
@pytest.mark.slow
def test_the_next_person_in_a_queue_is_always_new(data_directory, gap_s):
    clips = (map(load_clip, pair) for pair in iter_signer_pairs(data_directory / "arsl10-holistic", rounds=1))
    assert format_missed_visits(make_clip_queue(*pair, gap_s) for pair in clips) == "0 of 72"


@pytest.mark.slow
def test_no_real_sign_is_split_between_visits(data_directory):
    samples = read_dataset(data_directory / "arsl10-holistic").samples
    assert {len(find_visit_starts(load_clip(sample.path))) for sample in samples} == {1}


@pytest.mark.parametrize(("seconds", "visits"), [(0.1, 1), (9, 2)])
def test_a_body_that_shrinks_in_mid_sign_is_somebody_new_only_if_that_lasts(seconds, visits):
    clip = make_sign_clip("maçã")
    frames = (clip.t > 1) & (clip.t < 1 + seconds)
    neck = clip.xy[0, SHOULDERS].mean(0)
    clip.xy[frames] = neck + (clip.xy[frames] - neck) / 2
    assert len(find_visit_starts(clip)) == visits


def test_a_visit_lasts_exactly_as_long_as_its_track():
    clip = make_sign_clip(None)
    body = clip.xy[0]
    hidden = np.full_like(body, np.nan)
    presence = Presence(Area())
    steps = [  # Landmarks, track, then the expected `is_new_visit` and `in_visit`.
        (body, Track(1), True, True),
        (hidden, Track(1), False, True),
        (body + 0.1, Track(1), False, True),
        (body + 0.1, Track(2), True, True),
        (hidden, None, False, False),
        (body, Track(3), True, True),
        (body, None, True, True),
    ]
    for index, (xy, track, *expected) in enumerate(steps):
        presence.update_presence(index * 0.6, xy, clip.size, track)
        assert [presence.is_new_visit, presence.visits.in_visit] == expected, index


def collect_framings(clip):
    presence = Presence(Area())
    return {
        presence.visibility
        for t, xy in zip(clip.t, clip.xy, strict=True)
        if presence.update_presence(t, xy, clip.size)
    }


@pytest.mark.parametrize(("label", "expected"), [("maçã", {"good", "hands_lost"}), (None, {"good"})])
def test_only_arms_that_sign_without_hands_give_hands_lost(label, expected):
    clip = make_sign_clip(label)
    assert collect_framings(clip) == {"good"}
    clip.xy[:, HAND_ROWS] = np.nan
    assert collect_framings(clip) == expected
