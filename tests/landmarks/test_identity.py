"""Track ids through occlusions and queues, and tracking in dim light, on real videos."""

import numpy as np
import pytest

from edge_islr.core.config import Config
from edge_islr.core.skeleton import HAND_ROWS
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr.landmarks.gain import GainControl
from edge_islr.landmarks.tracker import create_tracker
from queues import FPS, OCCLUSION_KINDS, is_queue_separated, is_visit_kept, iter_visit_numbers, read_images

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tracker(data_directory):
    return create_tracker(Config(), face=False)


@pytest.fixture(scope="module")
def images(data_directory):
    """Two people in black shirts and black face masks, on the same chair."""
    names = ("u03/hi-03", "u03/you-01", "u12/hi-03")
    return {name: read_images(data_directory / f"arsl10/{name}.mp4") for name in names}


@pytest.mark.parametrize("kind", OCCLUSION_KINDS)
def test_a_person_who_is_hidden_for_a_second_keeps_their_visit(tracker, images, kind):
    scene = images["u03/hi-03"][-20:] + images["u03/you-01"]
    assert is_visit_kept(tracker, scene, slice(8, 8 + FPS), kind, images["u12/hi-03"][0])


def test_a_person_who_is_hidden_for_two_seconds_is_somebody_new(tracker, images):
    scene = images["u03/hi-03"][:1] * (4 * FPS)
    assert not is_visit_kept(tracker, scene, slice(2, 2 + 2 * FPS), "wall", None)


@pytest.mark.parametrize("gap_s", [0, 0.3, 1])
def test_a_similar_person_in_a_queue_has_their_own_visit(tracker, images, gap_s):
    assert is_queue_separated(tracker, images["u03/hi-03"][-6:], images["u12/hi-03"][:9], gap_s)


def test_a_cut_between_two_recordings_of_one_person_keeps_the_visit(tracker, images):
    assert set(iter_visit_numbers(tracker, images["u03/hi-03"][-6:] + images["u03/you-01"][:9])) == {1}


def test_hands_are_found_in_a_dim_video(data_directory):
    clip = ClipReader(Config(), face=False).read_clip(data_directory / "dictionary-faults/dim/learn-dim.mp4")
    assert np.count_nonzero(~np.isnan(clip.xy[:, HAND_ROWS[:, 0], 0])) >= 8


def test_gain_applies_only_while_the_image_is_dim():
    image = np.random.default_rng(0).integers(100, 200, (120, 160, 3), np.uint8)
    control = GainControl()
    assert control.amplify_image(image // 10).mean() == pytest.approx(image.mean(), rel=0.15)
    assert control.amplify_image(image) is image
