"""Sign spotting on streams of synthetic gestures."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest

from edge_islr.core.config import Config
from edge_islr.core.skeleton import LEFT_HAND, RIGHT_HAND, SHOULDERS, WRISTS, create_empty_landmarks
from edge_islr.features.body import KNUCKLES, find_raised_span, fit_body_frame
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.parameters import DECODER
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.segment_decoder import UnknownMotionHistory
from edge_islr.recognition.segmenter import Segmenter
from edge_islr.recognition.spotter import Spotter
from edge_islr.recognition.window_selection import Window, select_windows
from edge_islr_train.evaluation.splicing import splice_recordings
from synthetic import LABEL_CYCLE, SIGNS, make_sign_clip, make_sign_stream
from transforms import IDLE_HAND_POSES, add_idle_hand, scale_and_shift, scale_speed

LABELS = ["sim", "sim", None, "maçã", "olá"]
EXPECTED_LABELS = list(filter(None, LABELS))


@pytest.fixture(scope="module")
def classifier(model):
    return Classifier(Config(model=model))


def run_spotter(classifier, clip, may_start_mid_sign=False, **config):
    """Return the events, and each frame's (state, framing, is_new_visit)."""
    spotter = Spotter(classifier, Config(**config), may_start_mid_sign=may_start_mid_sign)
    events, states = [], []
    for t, xy in zip(clip.t, clip.xy, strict=True):
        events += spotter.push(t, xy, clip.size)
        states.append((spotter.state, spotter.presence.framing, spotter.presence.is_new_visit))
    return [*events, *spotter.finish_stream()], states


def spot_labels(classifier, clip, **options):
    return [
        event.guess.label for event in run_spotter(classifier, clip, **options)[0] if event.topic != "partial"
    ]


def insert_hold(clip, at, seconds):
    """Repeat the frame at time `at` for `seconds`."""
    index = np.searchsorted(clip.t, at)
    frames = np.r_[:index, [index] * round(seconds / clip.t[1]), index : len(clip.t)]
    return replace(clip, xy=clip.xy[frames], t=np.arange(len(frames)) * clip.t[1])


@pytest.mark.parametrize("fps", [10, 15, 30, 60])
@pytest.mark.slow
def test_each_sign_is_one_event_at_any_frame_rate(classifier, fps):
    assert spot_labels(classifier, make_sign_stream(LABELS, fps=fps)[0]) == EXPECTED_LABELS


def test_dropped_frames_and_a_vanishing_hand_do_not_split_a_sign(classifier):
    clip, _ = make_sign_stream(LABELS, fps=30)
    clip.xy[30:42, RIGHT_HAND] = np.nan
    retained = np.random.default_rng(0).random(len(clip.t)) > 0.2
    assert spot_labels(classifier, replace(clip, xy=clip.xy[retained], t=clip.t[retained])) == EXPECTED_LABELS


@pytest.mark.slow
def test_signs_with_no_rest_between_are_separated(classifier):
    recordings = [
        (label, make_sign_clip(label, seed).slice_time(0.6, 2.0)) for seed, label in enumerate(SIGNS, 200)
    ]
    for seed in range(3):
        spliced = splice_recordings(recordings, np.random.default_rng(seed))
        assert spot_labels(classifier, spliced.clip) == [sign.label for sign in spliced.signs]


def test_a_sign_made_twice_without_a_rest_is_two_events(classifier):
    recordings = [("olá", make_sign_clip("olá", seed).slice_time(0.55, 2.05)) for seed in (200, 201)]
    assert spot_labels(classifier, splice_recordings(recordings, np.random.default_rng(0)).clip) == [
        "olá",
        "olá",
    ]


@pytest.mark.parametrize("seconds", [1, 4, 20])
def test_a_long_hold_is_one_event_and_then_counts_as_rest(classifier, seconds):
    clip = insert_hold(make_sign_clip("olá"), 1.85, seconds)
    events, states = run_spotter(classifier, clip)
    assert [event.guess.label for event in events if event.topic != "partial"] == ["olá"]
    assert states[-20][0] == ("signing" if seconds == 1 else "resting")


def test_a_repeated_movement_is_one_event(classifier):
    clip = make_sign_clip("sim")
    frames = np.r_[:11, np.tile(np.arange(11, 29), 3), 29 : len(clip.t)]
    assert spot_labels(classifier, replace(clip, xy=clip.xy[frames], t=np.arange(len(frames)) / 15)) == [
        "sim"
    ]


@pytest.mark.parametrize("rest_offset", [None, 0.85], ids=["out of view", "on a desk"])
def test_hands_may_rest_anywhere(classifier, rest_offset):
    clip, _ = make_sign_stream([None, "olá", "maçã"])
    neck = clip.xy[0, SHOULDERS, 1].mean()
    width = np.ptp(clip.xy[0, SHOULDERS, 0]) * clip.size[0] / clip.size[1]
    for hand, wrist in zip((LEFT_HAND, RIGHT_HAND), WRISTS, strict=True):
        below = np.maximum(clip.xy[:, hand.start + 9, 1] - neck - (rest_offset or 0.9) * width, 0)
        if rest_offset:
            clip.xy[:, np.r_[hand, wrist], 1] -= below[:, None]
        else:
            clip.xy[below > 0, hand] = np.nan
    assert spot_labels(classifier, clip) == ["olá", "maçã"]


@pytest.mark.parametrize("idle_pose", IDLE_HAND_POSES)
@pytest.mark.slow
def test_an_idle_hand_changes_no_label_and_delays_none(classifier, idle_pose):
    clip, _ = make_sign_stream(LABELS)
    baseline, idle = (
        [
            (event.guess.label, event.at)
            for event in run_spotter(classifier, variant)[0]
            if event.topic != "partial"
        ]
        for variant in (clip, add_idle_hand(clip, 0, idle_pose))
    )
    assert idle == baseline and [label for label, _ in idle] == EXPECTED_LABELS
    assert classifier.classify_clip(add_idle_hand(make_sign_clip("maçã", 7), 0, idle_pose)).label == "maçã"


@pytest.mark.parametrize("speed", [0.4, 2])
@pytest.mark.slow
def test_each_sign_is_one_event_at_any_speed(classifier, speed):
    assert spot_labels(classifier, scale_speed(make_sign_stream(LABELS, fps=30)[0], speed)) == list(
        filter(None, LABELS)
    )


def test_a_sign_that_drops_below_the_raised_threshold_is_one_segment(classifier):
    """The hand oscillates horizontally at waist height, and exceeds the threshold only at each end."""
    clip = make_sign_clip("sim", seconds=2.4)
    body = fit_body_frame(clip.xy, clip.size)
    rows = [*np.r_[RIGHT_HAND], WRISTS[1]]
    envelope = np.interp(clip.t, [0.4, 0.7, 3.1, 3.4], [0, 1, 1, 0])[:, None]
    swing = np.cos((clip.t - 0.7) * 2.6)
    target = np.stack([0.4 * swing, 1.15 - 0.22 * swing**4], 1)
    clip.xy[:, rows] += (
        envelope * (target - body.to_body_coordinates(clip.xy[:, KNUCKLES[1]])) / body.scale
    )[:, None]
    (event,) = (event for event in run_spotter(classifier, clip)[0] if event.topic != "partial")
    assert event.guess.best == classifier.classify_clip(clip).best
    segmenter = Segmenter(Config().camera.area, 8)
    intervals = {}
    for t, xy in zip(clip.t, clip.xy, strict=True):
        segmenter.push(t, xy, clip.size)
        intervals |= {segmenter.interval.start: segmenter.interval.end} if segmenter.interval else {}
    assert list(intervals.items()) == [pytest.approx(find_raised_span(clip), abs=0.1)]


def test_the_penalty_applies_after_long_unknown_motion_but_not_after_one_rejection():
    history = UnknownMotionHistory()
    history.add_unknown(0, 2.5)
    assert history.measure_unknown_s(3, 0) == 0
    history.add_unknown(3, 7)
    assert (
        history.measure_unknown_s(8, 1) > history.measure_unknown_s(8, 0) > 1
        and history.measure_unknown_s(30, 0) == 0
    )
    history.clear()
    assert history.measure_unknown_s(8, 0) == 0


def test_partial_events_precede_the_sign_which_is_emitted_before_the_hand_rests(classifier):
    *partials, sign = run_spotter(classifier, make_sign_clip("olá"))[0]
    assert len(partials) >= 3 and {event.topic for event in partials} == {"partial"}
    assert partials[-1].to_fields()["label"] == sign.guess.label == "olá" and sign.at <= 2.2


def test_a_movement_that_is_no_known_sign_is_unknown(classifier):
    clip = make_sign_clip("olá")
    envelope = np.interp(clip.t, [0.4, 0.7, 1.9, 2.2], [0, 1, 1, 0])[:, None, None]
    clip.xy[:, [*np.r_[RIGHT_HAND], WRISTS[1]]] += (
        envelope * np.stack([0.3 + 0 * clip.t, np.sin(9 * clip.t) / 6], 1)[:, None]
    )
    assert spot_labels(classifier, clip) == [None]
    assert run_spotter(classifier, clip)[0][-1].to_fields()["reason"] in ("unknown_sign", "badly_framed")


def test_a_sign_in_progress_at_the_end_of_the_stream_is_emitted(classifier):
    assert spot_labels(classifier, make_sign_clip("olá").slice_time(None, 1.95)) == ["olá"]


def test_a_sign_whose_beginning_was_missed_is_unknown(classifier):
    assert spot_labels(
        classifier, make_sign_stream(["olá", "sim"])[0].slice_time(1.0, None), may_start_mid_sign=True
    ) == [
        None,
        "sim",
    ]


@pytest.mark.parametrize("seed", range(12))
def test_a_sign_that_lost_frames_to_a_stage_restart_is_not_emitted(classifier, seed):
    clip = make_sign_clip(LABEL_CYCLE[seed], seed)
    spotter = Spotter(classifier, Config())
    gap_start = np.random.default_rng(seed).integers(12, 22)
    events = []
    for index, (t, xy) in enumerate(zip(clip.t, clip.xy, strict=True)):
        if index == gap_start:
            spotter.mark_discontinuity()
        if not gap_start <= index < gap_start + 4:
            events += spotter.push(t, xy, clip.size)
    assert "sign" not in [event.topic for event in events + spotter.finish_stream()]


def test_somebody_with_their_back_to_the_camera_gives_no_sign(classifier):
    clip = make_sign_clip("sim")
    clip.xy[:, SHOULDERS] = clip.xy[:, SHOULDERS[::-1]]
    assert spot_labels(classifier, clip) == [None]


def test_two_peoples_movements_never_share_an_event(classifier):
    clip = scale_and_shift(make_sign_clip("olá"), shift=(-0.15, 0))
    clip.xy[20:, :, 0] += 0.4
    events, states = run_spotter(classifier, clip)
    assert [index for index, state in enumerate(states) if state[2]] == [0, 20]
    assert events and not any(event.start < clip.t[18] and event.end > clip.t[21] for event in events)


def test_somebody_outside_the_region_is_nobody(classifier):
    events, states = run_spotter(classifier, make_sign_clip("olá"), camera={"region": {"right": 0.3}})
    assert not events and {state for state, _, _ in states} == {"nobody"}


def test_the_state_follows_the_person(classifier):
    clip = make_sign_clip("olá")
    clip.xy[-2:] = create_empty_landmarks()
    states = [state for state, _, _ in run_spotter(classifier, clip)[1]]
    assert [states[index] for index in (0, 18, -3, -1)] == ["resting", "signing", "resting", "nobody"]


@pytest.mark.parametrize(
    ("change", "framing"),
    [
        ({"scale": 0.3}, "too_far"),
        ({"scale": 4}, "too_near"),
        ({"shift": (-0.42, 0)}, "hands_cut_off"),
        ({"shift": (0, 0.55)}, "hands_cut_off"),
    ],
)
def test_bad_framing_is_reported(classifier, change, framing):
    clip = scale_and_shift(make_sign_clip("olá"), **change)
    events, states = run_spotter(classifier, clip)
    assert states[25][:2] == ("badly_framed", framing) and bool(events) == (framing != "too_far")


@pytest.mark.parametrize("seed", range(20))
def test_window_selection_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    ends = np.sort(rng.uniform(0, 5, 7))
    windows = [Window(end - rng.uniform(0.5, 2), end, Guess(None, rng.random(), [(end, 1)])) for end in ends]

    def score_selection(selection):
        starts = [
            max(a.end, b.start) for a, b in zip([Window(-9, -9, None), *selection], selection, strict=False)
        ]
        pairs = list(zip(starts, selection, strict=True))
        fits = all(start - window.start <= DECODER.max_overlap_s for start, window in pairs)
        cost = DECODER.split_cost * sum((a.end - a.start) + (b.end - b.start) for a, b in pairwise(selection))
        return (
            sum((window.end - start) * window.guess.confidence for start, window in pairs) - cost
            if fits
            else -1
        )

    best = max(score_selection(list(subset)) for count in range(8) for subset in combinations(windows, count))
    assert score_selection(select_windows(windows)) == pytest.approx(best)


def test_a_variable_frame_rate_gives_the_signs_of_a_constant_one(classifier):
    clip, ground_truth = make_sign_stream(["olá", "sim", "maçã"], fps=60)
    retained = np.cumsum(np.random.default_rng(0).choice([1, 2, 8], len(clip.t)))
    retained = retained[retained < len(clip.t)]
    assert spot_labels(classifier, replace(clip, xy=clip.xy[retained], t=clip.t[retained])) == [
        sign[0] for sign in ground_truth
    ]
