"""Selection of the signer among the people in an image, and handover of the track between them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from edge_islr.core.config import Area
from edge_islr.core.skeleton import Array
from edge_islr.features.body import ALWAYS_RAISED_OFFSET, RAISED_MAX_OFFSET
from edge_islr.inference.interface import Network
from edge_islr.landmarks.body import (
    PersonDetection,
    Pose,
    compute_detection_region,
    detect_people,
    estimate_pose,
)
from edge_islr.landmarks.identity import Identity
from edge_islr.landmarks.parameters import ACTIVITY, SELECTION
from edge_islr.landmarks.region import ChangeDetector, Region
from edge_islr.landmarks.upper_body import estimate_upper_body


class Activity:
    """One person's latest pose, and when they last moved and signed, which decides track handover."""

    def __init__(self, pose: Pose, image: Array, t: float) -> None:
        self.start_t = self.last_motion_t = t
        self.last_signing_t = self.last_rise_t = -math.inf
        self.has_raised_wrist = False
        self.update_pose(pose, image)
        self._reference_wrists = self._to_body_coordinates(pose.wrists)

    def measure_change(self, image: Array, t: float) -> float:
        """Return the changed fraction of the upper-body region since `update_pose`, and record motion."""
        change = self._detector.measure_change(image)
        if change > ACTIVITY.motion_change:
            self.last_motion_t = t
        return change

    def update_pose(self, pose: Pose, image: Array) -> None:
        self.pose = pose
        self._detector = ChangeDetector(
            Region(pose.neck, complex(ACTIVITY.region_side * pose.shoulder_width)), image
        )

    def update_wrists(self, wrists: Array, t: float) -> None:
        """`wrists` are (2,) complex image coordinates, which may be more recent than the pose."""
        wrists = self._to_body_coordinates(wrists)
        is_raised = wrists.imag < ALWAYS_RAISED_OFFSET
        has_moved = np.abs(wrists - self._reference_wrists) > ACTIVITY.signing_displacement
        if (has_moved & (wrists.imag < np.minimum(self._reference_wrists.imag, RAISED_MAX_OFFSET))).any():
            self.last_rise_t = t
        self._reference_wrists[has_moved] = wrists[has_moved]
        self.has_raised_wrist = bool(is_raised.any())
        if (is_raised & has_moved).any():
            self.last_signing_t = t

    def _to_body_coordinates(self, points: Array) -> Array:
        return (points - self.pose.neck) / self.pose.shoulder_width


@dataclass
class _Bystander:
    detection: PersonDetection
    activity: Activity
    last_check_t: float


class SignerSelector:
    """Selects the largest person in `area`. They keep the track until they leave, until they rest while a
    much larger person stands still, or until they are idle while a bystander signs.
    """

    def __init__(self, networks: Mapping[str, Network], area: Area) -> None:
        self._networks = networks
        self._area = area
        self._scene_detector: ChangeDetector | None = None
        self._detection_t = self._scene_check_t = -math.inf
        self.identity: Identity | None = None
        """The signer's. It outlasts a lost track while the signer may reappear."""
        self._is_lost = False
        self._foreground_person: PersonDetection | None = None
        self._bystander: _Bystander | None = None
        self._torso_ratio = SELECTION.torso_length  # The signer's torso length, in shoulder widths.

    def estimate_pose(self, image: Array, region: Region) -> Pose | None:
        """Also returns None for a body whose neck is outside the area."""
        pose = estimate_pose(self._networks["pose"], image, region)
        return pose if pose and self._is_in_area(pose.neck, image) else None

    def estimate_upper_body(self, image: Array, previous: Pose) -> Pose | None:
        """Returns None if a full pose estimate is required, and always without an "upper_body" network."""
        network = self._networks.get("upper_body")
        pose = estimate_upper_body(network, image, previous) if network else None
        return pose if pose and self._is_in_area(pose.neck, image) else None

    def verify_signer(self, pose: Pose, image: Array, t: float, *, is_continuous: bool) -> bool:
        assert self.identity
        return self.identity.verify_pose(pose, image, t, is_continuous=is_continuous)

    def mark_lost(self, t: float, *, is_abrupt: bool) -> None:
        assert self.identity
        self.identity.mark_lost(t, is_abrupt=is_abrupt)
        self._is_lost = True
        self._detection_t = -math.inf
        self._foreground_person = self._bystander = None

    def select_signer(self, image: Array, t: float) -> Pose | None:
        """Search for a signer while there is no track."""
        if self.identity and self.identity.is_expired(t):
            self.identity = self._scene_detector = None
            self._is_lost = False
        interval_s = SELECTION.reacquire_interval_s if self.identity else SELECTION.detection_interval_s
        if not self._try_schedule_detection(image, t, interval_s):
            return None
        people = self._detect_people(image, masked_poses=[])
        if self.identity:
            return self._reacquire_signer(self.identity, people, image, t)
        return self._start_track(people[0], image, t) if people else None

    def _reacquire_signer(
        self, identity: Identity, people: list[PersonDetection], image: Array, t: float
    ) -> Pose | None:
        person = next((person for person in people if _is_same_person(person, identity.pose)), None)
        # The detector favours one person, so a companion can hide the signer from it.
        region = person.region if person else identity.pose.region
        pose = self._estimate_initial_pose(image, region) if people else None
        if pose is None:
            return None
        if person is None:
            self._is_lost = not identity.verify_pose(pose, image, t, is_continuous=False)
        elif (match := identity.match_candidate(pose, image, t)) == "different":
            self._set_signer(person, pose, image, t)
        else:
            self._is_lost = match != "same"
        return None if self._is_lost else pose

    def select_handover_target(self, image: Array, t: float, signer: Activity) -> Pose | None:
        """Return the pose of the person who replaces `signer`, if any."""
        min_idle_s = SELECTION.idle_timeout_s if signer.has_raised_wrist else SELECTION.bystander_interval_s
        if t - signer.last_signing_t < min_idle_s:
            return None
        is_early = self._is_early_detection_due(image, signer)
        if self._try_schedule_detection(image, t, 0 if is_early else SELECTION.bystander_interval_s):
            previous = self._foreground_person
            self._update_candidates(image, t, signer)
            current = self._foreground_person
            # The same position in two consecutive detections excludes a passer-by.
            if previous and current and abs(current.neck - previous.neck) < previous.torso_length / 3:
                return self._start_track(current, image, t)
        if self._bystander and self._is_bystander_signing(self._bystander, image, t, signer):
            return self._start_track(self._bystander.detection, image, t)
        return None

    def _is_early_detection_due(self, image: Array, signer: Activity) -> bool:
        """Whether something moves beside a new track, before the first search for other people.

        Of two people who arrive together, the one who signs may begin within `bystander_interval_s`.
        """
        if self._detection_t > signer.start_t or not self._scene_detector:
            return False
        half_width = SELECTION.personal_half_width * signer.pose.shoulder_width
        change = self._scene_detector.measure_change_beside(image, signer.pose.neck.real, half_width)
        return change >= SELECTION.scene_change

    def _update_candidates(self, image: Array, t: float, signer: Activity) -> None:
        previous = self._bystander
        self._foreground_person = self._bystander = None
        masked_poses = [signer.pose]
        # The detector favours one person, so a static bystander must not hide a third.
        if previous and t - previous.activity.last_motion_t > SELECTION.motionless_timeout_s / 2:
            masked_poses.append(previous.activity.pose)
        people = self._detect_people(image, masked_poses)
        person = next((person for person in people if not _is_same_person(person, signer.pose)), None)
        if person is None:
            return
        scale_ratio = person.torso_length / (self._torso_ratio * signer.pose.shoulder_width)
        if scale_ratio > SELECTION.foreground_scale_ratio:
            self._foreground_person = person
        is_static = t - signer.last_motion_t >= SELECTION.static_track_timeout_s
        min_scale_ratio = 0 if is_static else SELECTION.background_scale_ratio
        if t - signer.last_signing_t < SELECTION.idle_timeout_s or scale_ratio < min_scale_ratio:
            return
        if previous and _is_same_person(person, previous.activity.pose):
            self._bystander = previous
        elif pose := self.estimate_pose(image, person.region):
            # The detector's torso length is coarse, so the size is checked again.
            is_near = pose.shoulder_width >= min_scale_ratio * signer.pose.shoulder_width
            self._bystander = _Bystander(person, Activity(pose, image, t), t) if is_near else None

    def _is_bystander_signing(self, bystander: _Bystander, image: Array, t: float, signer: Activity) -> bool:
        is_new_track = t - signer.start_t < SELECTION.bystander_interval_s
        interval_s = (
            SELECTION.initial_pose_interval_s if is_new_track else SELECTION.bystander_pose_interval_s
        )
        if t - signer.last_signing_t < SELECTION.idle_timeout_s or t - bystander.last_check_t < interval_s:
            return False
        bystander.last_check_t = t
        activity = bystander.activity
        if activity.measure_change(image, t) <= ACTIVITY.motion_change:
            return False
        if not (pose := self.estimate_pose(image, activity.pose.region)):
            self._bystander = None
            return False
        activity.update_pose(pose, image)
        activity.update_wrists(pose.wrists, t)
        return (
            activity.last_signing_t == t
            # Somebody who has never raised a hand yields as soon as a hand rises, to keep that sign's start.
            or (activity.last_rise_t == t and signer.last_rise_t == signer.last_signing_t == -math.inf)
            or (activity.has_raised_wrist and t - signer.last_motion_t > SELECTION.motionless_timeout_s)
        )

    def _start_track(self, person: PersonDetection, image: Array, t: float) -> Pose | None:
        if pose := self._estimate_initial_pose(image, person.region):
            self._set_signer(person, pose, image, t)
        return pose

    def _estimate_initial_pose(self, image: Array, region: Region) -> Pose | None:
        # The detector's region is coarse and this pose is reused for several frames, so it is refined once.
        if not (coarse_pose := self.estimate_pose(image, region)):
            return None
        pose = self.estimate_upper_body(image, coarse_pose)
        return pose if pose else self.estimate_pose(image, coarse_pose.region)

    def _set_signer(self, person: PersonDetection, pose: Pose, image: Array, t: float) -> None:
        self.identity = Identity(pose, image, t)
        self._is_lost = False
        self._foreground_person = self._bystander = None
        self._torso_ratio = person.torso_length / pose.shoulder_width

    def _try_schedule_detection(self, image: Array, t: float, interval_s: float) -> bool:
        """Return whether the detector should run on this frame, and record that it does."""
        elapsed_s = t - self._detection_t
        was_checked = elapsed_s < math.inf and t - self._scene_check_t < SELECTION.scene_check_interval_s
        if elapsed_s < interval_s or was_checked:
            return False
        self._scene_check_t = t
        if (
            not (self._foreground_person or self._is_lost)
            and elapsed_s < SELECTION.static_interval_s
            and self._scene_detector
            and self._scene_detector.measure_change(image) < SELECTION.scene_change
        ):
            return False
        self._detection_t = t
        self._scene_detector = ChangeDetector(compute_detection_region(image, self._area), image)
        return True

    def _detect_people(self, image: Array, masked_poses: list[Pose]) -> list[PersonDetection]:
        """Return the people in the area, largest first. The detector finds faces, so masking covers heads."""
        image = image.copy() if masked_poses else image
        for pose in masked_poses:
            nose = round(pose.landmarks[0].real), round(pose.landmarks[0].imag)
            radius = round(SELECTION.head_radius * pose.shoulder_width)
            cv2.circle(image, nose, radius, (128, 128, 128), cv2.FILLED)
        people = detect_people(self._networks["detector"], image, compute_detection_region(image, self._area))
        return sorted(
            (person for person in people if self._is_in_area(person.neck, image)),
            key=lambda person: -person.torso_length,
        )

    def _is_in_area(self, neck: complex, image: Array) -> bool:
        return self._area.contains_point(neck.real / image.shape[1], neck.imag / image.shape[0])


def _is_same_person(person: PersonDetection, pose: Pose) -> bool:
    shoulder_width = max(pose.shoulder_width, person.torso_length / SELECTION.torso_length)
    return abs(person.neck - pose.neck) < SELECTION.association_distance * shoulder_width
