"""The paper's features: raw image coordinates, encoded as an 8-bit image and resized to 224 × 224."""

import numpy as np
from PIL import Image

from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import SHOULDERS, Array
from edge_islr.features.impute import impute_landmarks, interpolate_paper_spline
from edge_islr.features.settings import FeatureSettings, LandmarkSequence
from edge_islr.features.skeleton_image import build_skeleton_image
from edge_islr.features.subsets import MID_SHOULDER

IMAGE_SIZE = (224, 224)


def select_landmarks(clip: Clip, settings: FeatureSettings) -> Array:
    """Return the subset's (T, rows, 2) fractions of the frame, NaN where missing and not imputed."""
    rows = np.array(settings.rows)
    landmarks = clip.xy[:, np.r_[rows % MID_SHOULDER, SHOULDERS]].astype(np.float64)
    if settings.impute:
        landmarks = impute_landmarks(landmarks, np.arange(len(landmarks)), interpolate_paper_spline)
    subset = landmarks[:, :-2]
    subset[:, rows == MID_SHOULDER] = landmarks[:, -2:].mean(1, keepdims=True)
    return subset


def prepare_sequence(clip: Clip, settings: FeatureSettings) -> LandmarkSequence:
    return LandmarkSequence(np.nan_to_num(select_landmarks(clip, settings)).astype(np.float32), clip.t)


def build_native_image(landmarks: Array) -> Array:
    """Return the (rows, 2 * (T // 3), 3) uint8 image, before resizing."""
    if len(landmarks) < 3:  # One image column needs three frames.
        landmarks = np.repeat(landmarks, 3, axis=0)
    return (build_skeleton_image(np.clip(landmarks, 0, 1, dtype=np.float64)) * 255).astype(np.uint8)


def encode_image(sequence: LandmarkSequence, settings: FeatureSettings) -> Array:
    image = Image.fromarray(build_native_image(sequence.landmarks))
    return np.asarray(image.resize(IMAGE_SIZE, Image.Resampling.BILINEAR)).transpose(2, 0, 1) / np.float32(
        255
    )
