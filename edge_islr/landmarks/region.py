"""Rotated square regions of an image. In this package, a 2D point is a complex number: x + iy, in pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.landmarks.parameters import CHANGE

# Multiplying a direction by one of these gives the x axis of a crop in which it points up or down.
UP, DOWN = 1j, -1j


@dataclass(frozen=True)
class Region:
    centre: complex
    axis: complex
    """The vector of the square's top edge, from left to right."""

    @classmethod
    def from_edge_point(cls, centre: complex, edge_point: complex, direction: complex) -> "Region":
        """Return the square around `centre` with `edge_point` at the middle of its `direction` edge."""
        return cls(complex(centre), complex(2 * (edge_point - centre) * direction))

    @classmethod
    def from_bounding_box(cls, points: Array, axis: complex, *, scale: float, shift: float = 0.0) -> "Region":
        """Return the square on the longer side of the bounding box of `points`, aligned with `axis`."""
        rotation = np.exp(1j * np.angle(axis))
        local = points / rotation
        minimum = complex(local.real.min(), local.imag.min())
        maximum = complex(local.real.max(), local.imag.max())
        size = maximum - minimum
        centre = (minimum + maximum) / 2 + 1j * shift * size.imag
        return cls(complex(centre * rotation), complex(rotation * max(size.real, size.imag) * scale))

    def shift_and_scale(self, *, shift: float = 0.0, scale: float = 1.0) -> "Region":
        """Return the region shifted along its y axis by the fraction `shift` of its side, then scaled."""
        return Region(self.centre + 1j * shift * self.axis, self.axis * scale)

    def crop_image(self, image: Array, side: int, border: int = cv2.BORDER_REPLICATE) -> Array:
        """Return the region of `image` as a (1, side, side, 3) uint8 array."""
        step = self.axis / side
        corner = self.centre - self.axis * (0.5 + 0.5j)
        matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, (side, side), flags=flags, borderMode=border)[None]

    def to_image_coordinates(self, points: Array, side: int) -> Array:
        """Convert (N, 2 or more) x and y in crop pixels to (N,) complex image coordinates."""
        return self.centre + self.axis * ((points[:, 0] + 1j * points[:, 1]) / side - (0.5 + 0.5j))


class ChangeDetector:
    """Frame differencing of one region against a reference image, which is far cheaper than inference."""

    def __init__(self, region: Region, image: Array) -> None:
        self._region = region
        self._reference = self._previous = self._latest = self._create_thumbnail(image)

    def measure_change(self, image: Array) -> float:
        """Return the fraction of the region's pixels that differ from the reference."""
        self._previous = self._latest
        self._latest = self._create_thumbnail(image)
        return _compute_changed_fraction(self._latest, self._reference)

    def measure_change_beside(self, image: Array, centre_x: float, half_width: float) -> float:
        """Like `measure_change` of an upright region, without the columns near `centre_x`, in pixels."""
        fractions = (np.arange(CHANGE.thumbnail_side) + 0.5) / CHANGE.thumbnail_side - 0.5
        is_excluded = (
            abs(self._region.centre.real + fractions * abs(self._region.axis) - centre_x) < half_width
        )
        thumbnail = np.where(is_excluded, self._reference, self._create_thumbnail(image))
        return _compute_changed_fraction(thumbnail, self._reference)

    def measure_latest_step(self) -> float:
        """Return the fraction of the region's pixels that differ between the two latest images."""
        return _compute_changed_fraction(self._latest, self._previous)

    def _create_thumbnail(self, image: Array) -> Array:
        side = CHANGE.thumbnail_side
        grey = cv2.cvtColor(self._region.crop_image(image, 2 * side)[0], cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA)


def _compute_changed_fraction(first: Array, second: Array) -> float:
    return int(np.count_nonzero(cv2.absdiff(first, second) > CHANGE.pixel_threshold)) / first.size
