"""The frame that every source yields, its size limit and errors, and its rotation and mirroring."""

from collections.abc import Iterator
from dataclasses import dataclass

from edge_islr.core.skeleton import Array
from edge_islr.utils.errors import BadInput, CameraUnavailableError

MAX_SIDE = 4096  # Maximum width and height of an image, in pixels.


class CameraLoginError(CameraUnavailableError):
    """A network camera rejected the user name or password."""


@dataclass(frozen=True)
class Frame:
    t: float
    """Stream time in seconds, strictly increasing."""
    size: tuple[int, int]
    """Width and height in pixels."""
    data: Array
    """(height, width, 3) uint8 RGB; or, from a landmark clip, (543, 2) landmarks."""

    @classmethod
    def from_image(cls, t: float, image: Array) -> "Frame":
        return cls(t, (image.shape[1], image.shape[0]), image)


@dataclass(frozen=True)
class Orientation:
    """One of the eight rotations and reflections of an image. Transposition is applied first."""

    transposed: bool = False
    reverse_x: bool = False
    reverse_y: bool = False

    @classmethod
    def from_matrix(cls, a: int, b: int, c: int, d: int) -> "Orientation":
        """Return the nearest orientation to a display matrix that maps (x, y) to (ax + cy, bx + dy)."""
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def transform_image(self, image: Array) -> Array:
        if self == Orientation():
            return image
        import cv2  # OpenCV is faster at this than NumPy, but it is large, and most sources need no rotation.

        if self.transposed:
            image = cv2.transpose(image)
        if self.reverse_x or self.reverse_y:
            image = cv2.flip(image, -1 if self.reverse_x and self.reverse_y else int(self.reverse_x))
        return image


CLOCKWISE_ROTATIONS = {
    0: Orientation(),
    90: Orientation(transposed=True, reverse_x=True),
    180: Orientation(reverse_x=True, reverse_y=True),
    270: Orientation(transposed=True, reverse_y=True),
}


def rotate_frames(frames: Iterator[Frame], degrees: int) -> Iterator[Frame]:
    """Rotate each frame's image clockwise."""
    rotation = CLOCKWISE_ROTATIONS[degrees]
    rotated = (Frame.from_image(frame.t, rotation.transform_image(frame.data)) for frame in frames)
    return rotated if degrees else frames


def validate_frame_size(source: object, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise BadInput(
            f"{source} is {width}×{height}, and the limit is {MAX_SIDE} pixels a side. Scale it down."
        )
