"""Automatic gain for underexposed images, in which the hand networks find nothing."""

import cv2
import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.landmarks.parameters import GAIN


class GainControl:
    """The gain changes only in steps, since each change looks like motion to the change detectors."""

    def __init__(self) -> None:
        self._gain = 1.0

    def amplify_image(self, image: Array) -> Array:
        """Return `image` itself unless it is underexposed."""
        stride = max(image.shape[:2]) // GAIN.grid_side + 1
        samples = np.sort(image[::stride, ::stride], axis=None, kind="stable")
        level = max(int(samples[int(GAIN.level_quantile * len(samples))]), 1)
        if not GAIN.min_level <= level * self._gain <= 255:
            self._gain = min(GAIN.target_level / level, GAIN.max_gain) if level < GAIN.min_level else 1.0
        if self._gain == 1:
            return image
        # The gain also amplifies quantisation steps and sensor noise, which the blur reduces.
        return cv2.GaussianBlur(
            cv2.convertScaleAbs(image, alpha=self._gain), (GAIN.blur_side, GAIN.blur_side), 0
        )
