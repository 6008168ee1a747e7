"""Signer selection in scenes composited from several recordings."""

import itertools

import cv2
import numpy as np
import pytest

from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.capture.frame import Frame
from edge_islr.capture.video import read_video_frames
from edge_islr.core.config import Config
from edge_islr.core.skeleton import HAND_ROWS, RIGHT_HAND, SHOULDERS
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr.landmarks.tracker import create_tracker

pytestmark = pytest.mark.slow

LEFT, RIGHT = 0.25, 0.75


@pytest.fixture(scope="module")
def people(data_directory):
    """Two signers' images, 480 × 540, from rest to rest."""
    names = ("u06/hi-02", "u05/sleep-02")
    return [
        [f.data[:, 240:720] for f in read_video_frames(data_directory / f"arsl10/{name}.mp4")]
        for name in names
    ]


def compose_scene(*layers):
    """Composite (image, centre x as a fraction of the width, scale) layers."""
    canvas = np.full((540, 960, 3), 90, np.uint8)
    for image, centre_x, scale in layers:
        resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        left = round(centre_x * 960 - resized.shape[1] / 2)
        canvas[-len(resized) :, left : left + resized.shape[1]] = resized
    return canvas


def track_images(scenes, **camera):
    tracker = create_tracker(Config(camera=camera), face=False)
    return np.array([tracker.track_frame(image, index / 15) for index, image in enumerate(scenes)])


def compute_neck_x(xy):
    return xy[:, SHOULDERS, 0].mean(1)


def test_the_nearer_person_is_selected_and_a_signing_bystander_is_ignored(people):
    xy = track_images(compose_scene((people[0][0], RIGHT, 1), (image, LEFT, 0.65)) for image in people[1])
    assert (compute_neck_x(xy) > 0.6).all() and not (xy[:, HAND_ROWS, 0] < 0.5).any()


def test_a_person_entering_beside_the_signer_causes_no_handover(people):
    alone = [compose_scene((image, LEFT, 0.9)) for image in people[0]]
    xy = track_images(
        [*alone, *(compose_scene((people[0][-1], LEFT, 0.9), (p, RIGHT, 1)) for p in people[1])]
    )
    assert (compute_neck_x(xy) < 0.4).all()


@pytest.mark.parametrize("sway", [0, 6], ids=["poster", "bystander"])
def test_an_idle_track_is_handed_over_to_a_signing_person(sway):
    """Both people are avatars. The left one appears first and is slightly larger."""
    signing = [frame.data[:, 100:540] for frame in generate_avatar_frames(["barulho"] * 2)][::2]
    idle = (np.roll(signing[0], round(sway * np.sin(index / 2)), axis=1) for index in itertools.count())
    alone = [compose_scene((next(idle), LEFT, 1)) for _ in range(15)]
    xy = track_images(
        [*alone, *(compose_scene((next(idle), LEFT, 1), (image, RIGHT, 0.9)) for image in signing)]
    )
    assert (compute_neck_x(xy)[:15] < 0.4).all() and (
        compute_neck_x(xy)[15 + len(signing) // 2 :] > 0.6
    ).all()


def test_a_signer_beside_a_real_poster_is_tracked(data_directory):
    xy = track_images(frame.data for frame in read_video_frames(data_directory / "faults/poster.mp4"))
    assert (compute_neck_x(xy)[:20] < 0.3).all() and (compute_neck_x(xy)[45:] > 0.5).all()


def test_a_background_track_is_handed_over_to_a_stationary_foreground_person(people):
    far = (people[0][0], LEFT, 0.55)
    xy = track_images([compose_scene(far)] * 3 + [compose_scene(far, (people[1][0], RIGHT, 1))] * 45)
    assert (compute_neck_x(xy)[:15] < 0.4).all() and compute_neck_x(xy)[-1] > 0.6


@pytest.mark.parametrize("mirrored", [False, True])
def test_only_a_person_in_the_region_is_tracked(people, mirrored):
    camera = {"region": {"right": 0.5}, "mirrored": mirrored}
    both = track_images([compose_scene((people[0][0], RIGHT, 1), (people[1][0], LEFT, 0.7))] * 3, **camera)
    np.testing.assert_allclose(compute_neck_x(both), RIGHT if mirrored else LEFT, atol=0.1)
    assert np.isnan(track_images([compose_scene((people[0][0], RIGHT, 1))] * 3, **camera)).all()


def test_a_camera_declared_as_mirrored_yields_unmirrored_landmarks(people):
    xy = track_images(people[0])
    assert not np.isnan(xy[:, RIGHT_HAND]).all()
    np.testing.assert_array_equal(track_images((p[:, ::-1].copy() for p in people[0]), mirrored=True), xy)


def test_a_clip_holds_the_signer_and_not_a_still_companion_who_is_nearer(data_directory):
    video = data_directory / "dictionary-faults/side/school-beside-companion.mp4"
    clip = ClipReader(Config(), face=False).read_clip(video)
    neck_x = compute_neck_x(clip.xy)
    assert not (neck_x < 0.5).any()
    assert (neck_x[clip.t > 0.75] > 0.5).all()  # Her hands rise at 0.8 s.


def test_a_region_that_excludes_the_signer_is_reported(people, caplog):
    reader = ClipReader(Config(camera={"region": {"right": 0.1}}), face=False)
    reader.track_frames([Frame(0.0, (480, 540), people[0][0])], "hi.mp4")
    assert "hi.mp4: nobody is inside `camera.region`" in caplog.text
