"""From a glTF file to landmarks, an avatar trajectory and images."""

from contextlib import suppress

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from edge_islr.avatar.figure import FRAME_SIZE, HEADROOM_PIXELS, draw_posed_avatar
from edge_islr.avatar.fitting import fit_detailed_trajectory
from edge_islr.avatar.trajectories import REST_S, TRANSITION_S
from edge_islr.core.skeleton import POSE, SHOULDERS
from edge_islr.features.edge import convert_to_clip
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.features.settings import LandmarkSequence
from edge_islr.lexicon.animation import parse_animation
from edge_islr.lexicon.kinematics import BODY, compute_body_pose
from edge_islr.lexicon.manifest import Entry
from edge_islr.lexicon.projection import draw_entry_frames, project_stroke
from edge_islr.utils.errors import BadInput
from lexicon_files import DURATION_S, STROKE_S, encode_glb, make_sign_channels

ENTRY = Entry(gloss="SIM", file="a.glb", duration=DURATION_S, strokeStart=STROKE_S[0], strokeEnd=STROKE_S[1])


def compute_pose(channels, time_s=1.0):
    return compute_body_pose(parse_animation(encode_glb(channels)), np.array([time_s]))


def make_contact(name, offset, weight=1.0):
    return {(name, "translation"): ([0], [offset]), (name, "scale"): ([0], [[weight] * 3])}


@pytest.mark.parametrize("seed", range(5))
def test_forward_kinematics_match_scipy(seed):
    rotations = Rotation.from_rotvec(np.random.default_rng(seed).normal(size=(2, 3)))
    bones = ("leftUpperArm", "leftLowerArm")
    pose = compute_pose(
        {(b, "rotation"): ([0], r.as_quat()[None]) for b, r in zip(bones, rotations, strict=True)}
    )
    upper_arm = rotations[0].apply([BODY.upper_arm_length, 0, 0])
    forearm = (rotations[0] * rotations[1]).apply([BODY.forearm_length, 0, 0])
    assert pose.hands[0, 0, 0] - pose.shoulders[0, 0] == pytest.approx(upper_arm + forearm, abs=1e-3)


def test_interpolation_takes_the_shorter_arc():
    quaternions = Rotation.from_euler("z", [[-20], [20]], degrees=True).as_quat() * [[1], [-1]]
    pose = compute_pose({("leftUpperArm", "rotation"): ([0, 2], quaternions)})
    assert pose.hands == pytest.approx(compute_pose({}).hands, abs=1e-3)


def test_face_contact_moves_the_hand_by_its_weight():
    channels = make_sign_channels(0)
    free, half, full = (
        compute_pose(channels | make_contact("contact_right_face_indexTip", (0, -0.6, 0.6), weight))
        for weight in (0, 0.5, 1)
    )
    assert np.linalg.norm(full.hands[0, 1, 8] - full.face[0, 0]) < 0.02  # The offset is that of the nose.
    assert half.hands == pytest.approx((free.hands + full.hands) / 2, abs=0.01)
    assert full.hands[0, 0] == pytest.approx(free.hands[0, 0])


def test_mutual_contact_joins_the_hands_halfway():
    contacts = make_contact("contact_left_hand_indexTip_thumbTip", (0, 0, 0))
    contacts |= make_contact("contact_right_hand_thumbTip_indexTip", (0, 0, 0))
    left, right = compute_pose(contacts).hands[0]
    assert left[8] == pytest.approx(right[4], abs=0.02)
    assert abs(left[8, 0]) < 0.1


def test_projection_is_an_unmirrored_view_in_the_encoders_columns():
    frontal, *others = project_stroke(ENTRY, parse_animation(encode_glb(make_sign_channels(0))))
    xy = (convert_to_clip(frontal, ENCODER_FEATURE_SETTINGS).xy[len(frontal.timestamps) // 2] - 0.5) * 4
    assert xy[SHOULDERS] == pytest.approx(np.array([[0.5, 0], [-0.5, 0]]), abs=0.01)
    assert xy[POSE.start] == pytest.approx([0, -0.6], abs=0.1)
    assert xy[POSE.start + 15, 1] > 1.2 > 0.9 > xy[POSE.start + 16, 1]  # Only the right wrist is raised.
    assert len(others) == 2 and not np.allclose(others[0].landmarks, others[1].landmarks, atol=0.1)


def test_phrase_and_entry_without_a_raised_hand_are_rejected():
    animation = parse_animation(encode_glb(make_sign_channels(0)))
    with pytest.raises(BadInput, match="separately"):
        project_stroke(ENTRY.model_copy(update={"stroke_end_s": 1000}), animation)
    with pytest.raises(BadInput, match="raises no hand"):
        project_stroke(ENTRY.model_copy(update={"stroke_start_s": 5, "stroke_end_s": 6}), animation)


def test_corrupted_file_raises_value_error_or_gives_finite_landmarks():
    rng = np.random.default_rng(0)
    content = encode_glb(make_sign_channels(0) | make_contact("contact_right_chest_palm", (0, 0, 1)))
    parsed_count = 0
    for _ in range(100):
        corrupted = bytearray(content)
        corrupted[rng.integers(len(content))] = rng.choice([*b"09-\xff\x7f"])
        with suppress(ValueError, BadInput):
            sequences = project_stroke(ENTRY, parse_animation(bytes(corrupted)))
            assert np.isfinite(sequences[0].landmarks).all()
            parsed_count += 1
    assert 0 < parsed_count < 100


def test_detailed_trajectory_follows_a_repeated_movement():
    frontal = project_stroke(ENTRY, parse_animation(encode_glb(make_sign_channels(0))))[0]
    times_s = np.linspace(0, 2, 81)
    landmarks = np.repeat(frontal.landmarks[15:16], len(times_s), axis=0)
    landmarks[:, 21:42, 0] += 0.1 * np.sin(2 * np.pi * 3 * times_s)[:, None]
    trajectory = fit_detailed_trajectory(LandmarkSequence(landmarks, times_s))
    played = np.array([trajectory.sample_hands(REST_S + TRANSITION_S + t)[1] for t in times_s])
    assert np.abs(played - landmarks[:, 21:42] @ [1, 1j]).max() < 0.02
    assert trajectory.left is None


def test_entry_is_drawn_from_rest_to_rest():
    first, middle, last = draw_entry_frames(ENTRY, parse_animation(encode_glb(make_sign_channels(0))), 0.87)
    assert first.shape == (FRAME_SIZE[1] + HEADROOM_PIXELS, FRAME_SIZE[0], 3)
    assert np.array_equal(first, last) and (first != middle).any(2).mean() > 0.02


def test_nearer_hand_occludes_the_other():
    frontal = project_stroke(ENTRY, parse_animation(encode_glb(make_sign_channels(0))))[0]
    hand = frontal.landmarks[15, 21:42] @ [1, 1j]
    hands = np.array([hand + 0.05, hand])
    depths = np.repeat([[0.0], [1.0]], 21, axis=1)
    right_in_front, left_in_front = (draw_posed_avatar(hands, d, hands[:, 0]) for d in (depths, 1 - depths))
    assert (right_in_front != left_in_front).any(2).sum() > 500
