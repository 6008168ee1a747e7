"""Synthetic signs and gestures, retargeted to the bodies of a data set's signers.

They are more diverse negatives than any data set has. Only the hand motion may distinguish them from real
recordings.
"""

import numpy as np
from numpy.random import Generator

from edge_islr.core.skeleton import ELBOWS
from edge_islr.features.edge import HAND_COLUMNS, WRIST_COLUMNS, get_column_layout
from edge_islr.features.hand_rows import FADE_END_OFFSET, REST_X, fill_nan_with_zero
from edge_islr.features.resampling import interpolate_linear
from edge_islr.features.settings import FeatureSettings, LandmarkSequence
from edge_islr_train.synthesis.sensor_simulation import simulate_gesture, simulate_sign
from edge_islr_train.synthesis.signs import sample_seeds

ELBOW_SHIFT_FRACTION = 0.35  # An elbow's displacement relative to its wrist's.
_REST_POSITIONS = np.array([[REST_X, FADE_END_OFFSET + 0.2], [-REST_X, FADE_END_OFFSET + 0.2]])


def synthesize_negative(rng: Generator) -> LandmarkSequence:
    """Return a sign or a gesture, with equal probability, in the layout of `ENCODER_FEATURE_SETTINGS`."""
    return simulate_gesture(rng) if rng.random() < 0.5 else simulate_sign(sample_seeds(rng), rng)


def retarget_hands(
    synthetic: LandmarkSequence, real: LandmarkSequence, settings: FeatureSettings
) -> LandmarkSequence:
    """Replace the hands of `real`, which was prepared with `settings`, by those of `synthetic`."""
    landmarks = interpolate_linear(
        real.landmarks,
        real.timestamps,
        np.linspace(real.timestamps[0], real.timestamps[-1], len(synthetic.timestamps)),
    )
    rows = get_column_layout(settings.rows).rows.tolist()
    for side, (hand, wrist) in enumerate(zip(HAND_COLUMNS, WRIST_COLUMNS, strict=True)):
        synthetic_hand = synthetic.landmarks[:, hand]
        offset = fill_nan_with_zero(landmarks[:, wrist] - landmarks[:, hand.start])
        wrists = np.where(
            np.isnan(synthetic_hand[:, 0]), synthetic.landmarks[:, wrist], synthetic_hand[:, 0] + offset
        )
        shift = np.where(np.isnan(wrists), _REST_POSITIONS[side], wrists) - landmarks[:, wrist]
        landmarks[:, hand] = synthetic_hand
        landmarks[:, wrist] += shift
        if ELBOWS[side] in rows:
            landmarks[:, rows.index(ELBOWS[side])] += ELBOW_SHIFT_FRACTION * fill_nan_with_zero(shift)
    return LandmarkSequence(landmarks, synthetic.timestamps)
