"""Appearance descriptors of a person's head and chest. They stay in the tracker's memory."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.landmarks.body import ELBOW, INDEX_FINGER, SHOULDER, WRIST, Pose
from edge_islr.landmarks.parameters import APPEARANCE
from edge_islr.landmarks.region import Region

_SIDE = APPEARANCE.patch_side
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + APPEARANCE.level_offset)
_CHROMA = APPEARANCE.chroma_weight
_RGB_TO_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [_CHROMA, -_CHROMA, 0], [0, -_CHROMA, _CHROMA]])


class Appearance:
    """Two low-resolution patches, of the head and the chest, as log intensity and two log colour ratios."""

    def __init__(self, pose: Pose, image: Array) -> None:
        width = pose.shoulder_width
        head_centre = pose.landmarks[:SHOULDER].mean() + 1j * APPEARANCE.head_offset * width
        regions = (
            Region(head_centre, complex(APPEARANCE.head_side * width)),
            Region(pose.neck + 1j * APPEARANCE.chest_offset * width, complex(APPEARANCE.chest_side * width)),
        )
        patches = [_crop_patch(region, image) for region in regions]
        self._cells = np.array(patches).reshape(2, -1, 3)
        self._minima = np.array([cv2.erode(patch, _NEIGHBOURHOOD) for patch in patches]).reshape(2, -1, 3)
        self._maxima = np.array([cv2.dilate(patch, _NEIGHBOURHOOD) for patch in patches]).reshape(2, -1, 3)
        self._is_visible = np.array([_mask_arms(region, pose) for region in regions], bool).reshape(2, -1)

    def measure_distance(self, references: Iterable["Appearance"], early_exit_below: float = 0) -> float:
        """Return the mean, over the two patches, of the distance to the nearest of `references`.

        A patch that the arms cover is left out. The result is NaN if both are.
        """
        nearest = np.full(2, np.nan)
        distance = math.nan
        for reference in references:
            nearest = np.fmin(nearest, self._compare_patches(reference))
            distance = float(np.fmin(*nearest) + np.fmax(*nearest)) / 2
            if distance < early_exit_below:
                break
        return distance

    def _compare_patches(self, other: "Appearance") -> Array:
        """Return each patch's mean error. A shift of one cell, or a change of exposure, costs nothing."""
        is_shared = self._is_visible & other._is_visible
        differences = np.sort((self._cells[..., 0] - other._cells[..., 0])[is_shared])
        exposure = np.array([differences[len(differences) // 2] if len(differences) else 0, 0, 0], np.float32)
        own_cells = self._cells - exposure
        other_cells = other._cells + exposure
        errors = np.maximum(
            np.maximum(own_cells - other._maxima, other._minima - own_cells),
            np.maximum(other_cells - self._maxima, self._minima - other_cells),
        ).clip(0, APPEARANCE.max_cell_error)
        counts = is_shared.sum(1)
        counts = np.where(counts >= APPEARANCE.min_visible_fraction * _SIDE**2, counts, np.nan)
        return np.einsum("pnc,pn->p", errors, is_shared.astype(np.float32)) / (3 * counts)


def _crop_patch(region: Region, image: Array) -> Array:
    patch = cv2.resize(region.crop_image(image, 2 * _SIDE)[0], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return cv2.transform(_LOG_LEVELS[patch], _RGB_TO_OPPONENT)


def _mask_arms(region: Region, pose: Pose) -> Array:
    """Return a patch that is 0 under the forearms and hands, and 1 elsewhere."""
    cell_size = abs(region.axis) / _SIDE
    mask = np.ones((_SIDE, _SIDE), np.uint8)
    points = ((pose.landmarks - region.centre) / cell_size + (_SIDE - 1) * (0.5 + 0.5j)).tolist()
    for side in range(2):
        wrist = points[WRIST + side]
        fingertip = wrist + APPEARANCE.hand_length_ratio * (points[INDEX_FINGER + side] - wrist)
        for end, width in (points[ELBOW + side], APPEARANCE.arm_width), (fingertip, APPEARANCE.hand_width):
            start_cell, end_cell = ((round(point.real), round(point.imag)) for point in (wrist, end))
            cv2.line(mask, start_cell, end_cell, (0,), round(width * pose.shoulder_width / cell_size))
    return mask
