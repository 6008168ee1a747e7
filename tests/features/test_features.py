from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator

from edge_islr.core.clips import load_clip
from edge_islr.core.skeleton import LANDMARK_COUNT, MIRROR_ROWS, RIGHT_HAND, ROW_BY_NAME
from edge_islr.features import paper
from edge_islr.features.impute import impute_landmarks, interpolate_paper_spline, interpolate_pchip
from edge_islr.features.pipeline import encode_image, prepare_sequence
from edge_islr.features.skeleton_image import build_skeleton_image
from edge_islr.features.subsets import BUILT_IN_SUBSETS, read_subset
from edge_islr.utils.errors import BadInput
from edge_islr_train.training.recipes import make_plan
from synthetic import make_sign_clip
from transforms import TRANSFORMS, resample_to_fps

SEEDS = range(20)


def encode_clip(clip, recipe="edge", **options):
    settings = make_plan(recipe, **options).features
    return encode_image(prepare_sequence(clip, settings), settings)


def make_landmark_column(values):
    return np.array(values, float)[:, None, None].repeat(2, 2)


@pytest.mark.parametrize("name", ["book", "sorry", "thanks"])
def test_paper_features_match_the_reference_implementation(data_directory, name):
    path = data_directory / "paper-vectors" / f"{name}.npz"
    settings = make_plan("paper").features
    clip = load_clip(path)
    expected = np.load(path)
    np.testing.assert_allclose(paper.select_landmarks(clip, settings), expected["imputed"], atol=1e-12)
    np.testing.assert_array_equal(
        paper.build_native_image(prepare_sequence(clip, settings).landmarks), expected["image"]
    )
    np.testing.assert_array_equal(
        encode_clip(clip, "paper").transpose(1, 2, 0), expected["resized"] / np.float32(255)
    )


def test_paper_subsets_have_the_published_sizes_and_laines_ends_with_the_shoulder_midpoint():
    sizes = {"all": 543, "laines": 68, "arcanjo": 75, "asl-1st": 118, "asl-2nd": 80}
    assert {name: len(read_subset(name)) for name in sizes} == sizes
    clip = make_sign_clip("olá")
    last_landmark = paper.select_landmarks(clip, make_plan("paper", subset="laines").features)[:, -1]
    np.testing.assert_allclose(last_landmark, clip.xy[:, 500:502].mean(1), atol=1e-6)


def test_a_subset_file_keeps_its_order(tmp_path):
    (tmp_path / "s.txt").write_text("# mine\n[501, 500;\r\n\r\n 468-470]  # hand\n")
    assert read_subset(str(tmp_path / "s.txt")) == (501, 500, 468, 469, 470)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1\n544", "line 2: '544'"), ("9-3", "'9-3'"), ("1 0-2", "twice"), ("# none", "no rows")],
)
def test_invalid_subset_file_is_rejected(tmp_path, text, cause):
    (tmp_path / "s.txt").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_subset(str(tmp_path / "s.txt"))


def test_mirror_rows_swap_left_and_right_landmarks():
    assert (MIRROR_ROWS[MIRROR_ROWS] == np.arange(LANDMARK_COUNT)).all()
    assert MIRROR_ROWS[[33, 61, 13]].tolist() == [263, 291, 13]
    for (part, name), row in ROW_BY_NAME.items():
        if "left" in part + name:
            assert (
                MIRROR_ROWS[row] == ROW_BY_NAME[part.replace("left", "right"), name.replace("left", "right")]
            )


def test_a_pixel_holds_three_consecutive_frames_with_x_left_and_y_right():
    landmarks = np.random.default_rng(0).random((11, 4, 2))
    result = build_skeleton_image(landmarks)
    assert result.shape == (4, 6, 3)
    for row, column, channel in np.ndindex(4, 3, 3):
        assert (result[row, [column, 3 + column], channel] == landmarks[3 * column + channel, row]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_paper_spline_recovers_a_cubic_within_five_frames_of_an_observation(seed):
    rng = np.random.default_rng(seed)
    timestamps = np.arange(60)
    expected = make_landmark_column(np.polyval(rng.normal(size=4), timestamps / 60))
    is_observed = np.isin(timestamps, rng.choice(timestamps, rng.integers(4, 12), replace=False))
    imputed = impute_landmarks(
        np.where(is_observed[:, None, None], expected, np.nan), timestamps, interpolate_paper_spline
    )
    is_in_range = (
        (abs(timestamps[:, None] - timestamps[is_observed]).min(1) <= 5)
        & (timestamps >= timestamps[is_observed][0])
        & (timestamps <= timestamps[is_observed][-1])
    )
    np.testing.assert_allclose(imputed, np.where(is_in_range[:, None, None], expected, np.nan), atol=1e-9)


def test_paper_spline_with_few_observations_is_linear_and_clamped():
    nan = np.nan
    timestamps = np.arange(10)
    imputed = impute_landmarks(
        make_landmark_column([nan, 1, nan, 3, *[nan] * 6]), timestamps, interpolate_paper_spline
    )
    np.testing.assert_array_equal(imputed, make_landmark_column([1, 1, 2, *[3] * 6, nan]))
    np.testing.assert_array_equal(
        impute_landmarks(make_landmark_column([*[nan] * 8, 7, nan]), timestamps, interpolate_paper_spline),
        make_landmark_column([nan] * 3 + [7] * 7),
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_pchip_preserves_observations_and_does_not_overshoot(seed):
    rng = np.random.default_rng(seed)
    timestamps = np.cumsum(rng.uniform(0.01, 0.2, 40))
    landmarks = rng.normal(size=(40, 3, 2))
    landmarks[rng.random((40, 3)) < 0.5] = np.nan
    imputed = impute_landmarks(landmarks, timestamps, interpolate_pchip)
    assert np.isnan(imputed).sum() < np.isnan(landmarks).sum()
    np.testing.assert_array_equal(imputed[~np.isnan(landmarks)], landmarks[~np.isnan(landmarks)])
    assert not ((imputed > np.nanmax(landmarks, 0) + 1e-9) | (imputed < np.nanmin(landmarks, 0) - 1e-9)).any()


@pytest.mark.parametrize("subset", ["upper-body", "asl-2nd"])
@pytest.mark.parametrize("name", ["moved", "farther", "nearer", "other hand", "portrait image"])
def test_edge_image_is_invariant_to_position_scale_handedness_and_aspect_ratio(name, subset):
    clip = make_sign_clip("maçã")
    np.testing.assert_allclose(
        encode_clip(TRANSFORMS[name](clip), subset=subset), encode_clip(clip, subset=subset), atol=2e-3
    )


@pytest.mark.parametrize("fps", [10, 15, 30])
def test_edge_image_is_less_sensitive_to_the_frame_rate_than_to_the_sign(fps):
    clip = make_sign_clip("maçã", fps=60)
    sign_difference = abs(encode_clip(make_sign_clip("sim", fps=60)) - encode_clip(clip)).mean()
    assert abs(encode_clip(resample_to_fps(clip, fps)) - encode_clip(clip)).mean() < sign_difference / 3


def test_short_gap_is_imputed_and_not_zero_filled():
    clip = make_sign_clip("sim", fps=30)
    xy = clip.xy.copy()
    xy[35:38, RIGHT_HAND] = np.nan
    imputed_error = abs(encode_clip(replace(clip, xy=xy)) - encode_clip(clip)).mean()
    assert imputed_error < abs(encode_clip(replace(clip, xy=xy), impute=False) - encode_clip(clip)).mean() / 5


@pytest.mark.parametrize("recipe", ["edge", "paper"])
@pytest.mark.parametrize("subset", BUILT_IN_SUBSETS)
def test_any_clip_gives_a_finite_image_of_one_shape(recipe, subset):
    clip = make_sign_clip("olá")
    rng = np.random.default_rng(0)
    shape = encode_clip(clip, recipe, subset=subset).shape
    for frame_count, missing_fraction in [(1, 0), (2, 0.5), (5, 1), (20, 0.1), (20, 0.9)]:
        xy = clip.xy[15 : 15 + frame_count].copy()
        xy[(rng.random((frame_count, 20)) < missing_fraction)[:, np.arange(LANDMARK_COUNT) // 28]] = np.nan
        result = encode_clip(replace(clip, xy=xy, t=clip.t[:frame_count]), recipe, subset=subset)
        assert result.shape == shape and result.dtype == np.float32 and np.isfinite(result).all()


@pytest.mark.parametrize("seed", range(40))
def test_pchip_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    timestamps = np.cumsum(rng.uniform(0.02, 0.6, 2 + seed % 7))
    landmarks = rng.normal(size=(len(timestamps), 6, 2)).round(seed % 3)  # Rounding creates zero slopes.
    query_times = rng.uniform(timestamps[0], timestamps[-1], 30)
    np.testing.assert_allclose(
        interpolate_pchip(timestamps, landmarks, query_times),
        PchipInterpolator(timestamps, landmarks)(query_times),
        atol=1e-9,
    )
