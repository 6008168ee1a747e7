"""The starter model's data set, and the tracker artifacts that its training adds."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from edge_islr.core.clips import save_clip
from edge_islr.core.skeleton import HAND_ROWS
from edge_islr.datasets.csv_table import write_csv
from edge_islr.features.edge import HAND_COLUMNS
from edge_islr.features.pipeline import prepare_sequence
from edge_islr_train.augmentation.tracker_artifacts import add_tracker_artifacts
from edge_islr_train.starter_dataset import join_extractions
from edge_islr_train.training.recipes import make_plan
from synthetic import make_sign_clip


def test_clips_of_a_second_extraction_take_the_signer_of_their_video(tmp_path):
    rng = np.random.default_rng(0)
    rows = {"named": [], "unnamed": []}
    for index, signer in enumerate("aabbcc"):
        clip = make_sign_clip("olá")
        clip.xy[:, HAND_ROWS] += rng.normal(0, 0.004, (2, 21, 2))
        sparse = replace(clip, xy=clip.xy[1::5] * 0.8 + 0.1, t=clip.t[1::5])
        for name, extraction, group in (("named", clip, signer), ("unnamed", sparse, "g1")):
            save_clip(extraction, tmp_path / name / f"{index}.npz")
            rows[name].append((f"{index}.npz", "olá", group))
    for name, entries in rows.items():
        write_csv(tmp_path / name / "manifest.csv", [("path", "label", "signer"), *rng.permutation(entries)])
    samples = join_extractions(tmp_path / "named", tmp_path / "unnamed")
    assert [sample.path.parent.name for sample in samples] == ["named", "unnamed"] * 6
    assert all(sample.signer == "aabbcc"[int(sample.path.stem)] for sample in samples)
    assert samples[0].path.stem != samples[1].path.stem


@pytest.mark.parametrize("fps", [3, 30])
def test_artifacts_vary_the_frame_rate_and_sometimes_add_a_second_hand(fps):
    rng = np.random.default_rng(0)
    sequence = prepare_sequence(make_sign_clip("olá", fps=fps), make_plan(subset="hands").features)
    original = sequence.landmarks.copy()
    frame_counts = []
    hand_counts = Counter()
    for _ in range(200):
        varied = add_tracker_artifacts(sequence, rng)
        assert len(varied.landmarks) == len(varied.timestamps)
        assert (np.diff(varied.timestamps) > 0).all()
        frame_counts.append(len(varied.timestamps))
        hand_counts[sum(np.isfinite(varied.landmarks[:, hand]).any() for hand in HAND_COLUMNS)] += 1
    np.testing.assert_array_equal(sequence.landmarks, original)
    assert min(frame_counts) < 10 and max(frame_counts) > 25
    assert hand_counts[0] == 0 and 20 < hand_counts[2] < 60
