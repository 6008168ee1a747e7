"""Person detection, pose estimation (33 landmarks) and face mesh estimation (468 landmarks)."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_islr.core.config import Area
from edge_islr.core.skeleton import Array
from edge_islr.features.body import ALWAYS_RAISED_OFFSET
from edge_islr.inference.interface import Network
from edge_islr.landmarks.networks import NETWORK_SPECS
from edge_islr.landmarks.parameters import BODY
from edge_islr.landmarks.region import UP, Region

DETECTOR_SIDE = NETWORK_SPECS["detector"].side
POSE_SIDE = NETWORK_SPECS["pose"].side
FACE_SIDE = NETWORK_SPECS["face"].side
HEATMAP_STRIDE = 4  # Crop pixels per heatmap cell.
# Pose indices on the left side. Add `side`, which is 0 for the signer's left and 1 for the right.
SHOULDER, ELBOW, WRIST, PINKY, INDEX_FINGER = range(11, 21, 2)
UPPER_BODY_LANDMARK_COUNT = 23  # The landmarks of the head, arms and hands precede the hips.

_REFINEMENT_WINDOW = np.arange(-3, 4)  # Offsets of the heatmap cells that refine a landmark.
_ANCHORS = np.concatenate(
    [
        np.repeat(
            (np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) * DETECTOR_SIDE / cells, count, axis=0
        )
        for cells, count in ((28, 2), (14, 2), (7, 6))
    ]
)


@dataclass(frozen=True)
class Pose:
    landmarks: Array
    """(33,) complex image coordinates."""
    visibility: Array
    """(33,) probabilities that each landmark is visible."""
    region: Region
    """The crop for the next estimate."""

    @property
    def shoulder_width(self) -> float:
        """In pixels."""
        return max(abs(self.landmarks[SHOULDER] - self.landmarks[SHOULDER + 1]), 1.0)

    @property
    def neck(self) -> complex:
        return (self.landmarks[SHOULDER] + self.landmarks[SHOULDER + 1]) / 2

    @property
    def wrists(self) -> Array:
        return self.landmarks[WRIST : WRIST + 2]

    @property
    def has_raised_wrist(self) -> bool:
        return min(map(self.compute_vertical_offset, self.wrists)) < ALWAYS_RAISED_OFFSET

    def compute_vertical_offset(self, point: complex) -> float:
        """Return the distance of `point` below the neck, in shoulder widths."""
        return (point - self.neck).imag / self.shoulder_width


@dataclass(frozen=True)
class PersonDetection:
    neck: complex
    torso_length: float
    """In pixels. Extrapolated by the detector if the hips are out of view."""
    region: Region


def compute_detection_region(image: Array, area: Area) -> Region:
    """Return the detector's crop. The detector favours one person, so it sees only the columns of `area`."""
    height, width = image.shape[:2]
    left = max(area.left - BODY.area_margin, 0) * width
    right = min(area.right + BODY.area_margin, 1) * width
    return Region(complex(left + right, height) / 2, complex(max(right - left, height)))


def detect_people(detector: Network, image: Array, region: Region) -> list[PersonDetection]:
    """Return the people in `region`, after weighted non-maximum suppression."""
    offsets, logits = detector(region.crop_image(image, DETECTOR_SIDE, cv2.BORDER_CONSTANT))
    indices = np.flatnonzero(logits.ravel() > 0)
    scores = _apply_sigmoid(logits.ravel()[indices])
    offsets = offsets[0, indices].reshape(-1, 6, 2)
    points = offsets + _ANCHORS[indices, None]
    sizes = offsets[:, 1]
    minima, maxima = points[:, 0] - sizes / 2, points[:, 0] + sizes / 2
    people = []
    while scores.any():
        best = scores.argmax()
        intersections = (np.minimum(maxima, maxima[best]) - np.maximum(minima, minima[best])).clip(0).prod(1)
        is_merged = intersections > BODY.merge_iou * (sizes.prod(1) + sizes[best].prod() - intersections)
        is_merged[best] = True
        keypoints = np.average(points[:, 2:5], axis=0, weights=scores * is_merged)
        hips, edge_point, neck = region.to_image_coordinates(keypoints, DETECTOR_SIDE)
        people.append(PersonDetection(neck, abs(hips - neck), _compute_pose_region(hips, edge_point)))
        scores[is_merged] = 0
    return people


def estimate_pose(network: Network, image: Array, region: Region) -> Pose | None:
    output, presence, heatmaps = network(region.crop_image(image, POSE_SIDE))
    if presence.item() < BODY.presence_threshold:
        return None
    output = output.reshape(39, 5)[:35]  # Rows 33 and 34 define the next crop.
    points = region.to_image_coordinates(_refine_landmarks(output[:, :2], heatmaps[0]), POSE_SIDE)
    return Pose(points[:33], _apply_sigmoid(output[:33, 3]), _compute_pose_region(*points[33:]))


def estimate_face(network: Network, image: Array, pose: Pose, previous: Array | None) -> Array | None:
    """Return (468,) face landmarks. The `previous` ones give the crop while they are still on this head."""

    def estimate_in_region(region: Region) -> Array | None:
        output, presence_logit = network(region.crop_image(image, FACE_SIDE))
        return region.to_image_coordinates(output.reshape(468, 3), FACE_SIDE) if presence_logit > 0 else None

    eye_axis = pose.landmarks[3] - pose.landmarks[6]
    head = Region.from_bounding_box(pose.landmarks[:SHOULDER], eye_axis, scale=BODY.head_region_scale)
    if previous is None or abs(previous.mean() - head.centre) > abs(head.axis) * BODY.max_face_drift:
        previous = estimate_in_region(head)
    if previous is None:
        return None
    return estimate_in_region(
        Region.from_bounding_box(previous, previous[263] - previous[33], scale=BODY.face_region_scale)
    )


def find_heatmap_peaks(heatmaps: Array) -> tuple[Array, Array]:
    """Return the (N, 2) x and y of each heatmap's peak in crop pixels, and the (N,) peak probabilities."""
    cells = heatmaps.reshape(len(heatmaps), -1)
    y, x = np.divmod(cells.argmax(1), heatmaps.shape[2])
    return _refine_landmarks(np.c_[x, y] * HEATMAP_STRIDE, heatmaps), _apply_sigmoid(cells.max(1))


def _compute_pose_region(hips: complex, edge_point: complex) -> Region:
    return Region.from_edge_point(hips, edge_point, UP).shift_and_scale(scale=BODY.pose_region_scale)


def _refine_landmarks(landmarks: Array, heatmaps: Array) -> Array:
    """Move each (x, y) to the local centroid of its heatmap, where that reaches `refinement_threshold`."""
    side = heatmaps.shape[2]
    cells = np.floor(landmarks / HEATMAP_STRIDE).astype(int)[:, :, None] + _REFINEMENT_WINDOW
    is_inside = (cells >= 0) & (cells < side)
    x, y = cells.clip(0, side - 1).transpose(1, 0, 2)
    weights = _apply_sigmoid(heatmaps[np.arange(len(landmarks))[:, None, None], y[:, :, None], x[:, None, :]])
    weights *= is_inside[:, 1, :, None] & is_inside[:, 0, None, :]
    is_centre_inside = is_inside[:, :, len(_REFINEMENT_WINDOW) // 2].all(1)
    is_confident = (weights.max((1, 2)) >= BODY.refinement_threshold) & is_centre_inside
    moments = np.stack([(weights.sum(1) * x).sum(1), (weights.sum(2) * y).sum(1)], axis=1)
    centroids = moments * HEATMAP_STRIDE / (weights.sum((1, 2))[:, None] + 1e-9)
    return np.where(is_confident[:, None], centroids, landmarks)


def _apply_sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)
