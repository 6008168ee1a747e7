"""The `fast` tracker: MediaPipe's networks, with inference gated by motion in the image."""

import math
from collections.abc import Mapping

import numpy as np

from edge_islr.core.config import Area
from edge_islr.core.skeleton import FACE, HANDS, KNUCKLE, LANDMARK_COUNT, POSE, WRISTS, Array
from edge_islr.core.track import Track
from edge_islr.inference.interface import Network
from edge_islr.landmarks.arm import Arm
from edge_islr.landmarks.body import UPPER_BODY_LANDMARK_COUNT, WRIST, Pose, estimate_face
from edge_islr.landmarks.gain import GainControl
from edge_islr.landmarks.hand import Hand, HandTracker
from edge_islr.landmarks.parameters import ACTIVITY, ARM, HAND, SELECTION, TRACK, TrackerPreset
from edge_islr.landmarks.signer_selection import Activity, SignerSelector


class FastTracker:
    def __init__(
        self, networks: Mapping[str, Network], runtime: str, area: Area, preset: TrackerPreset
    ) -> None:
        """Without a "face" network, the face landmarks are NaN. The other landmarks are unaffected."""
        self.runtime = runtime
        self._networks = networks
        self._area = area
        self._preset = preset
        self.reset()

    def reset(self) -> None:
        """Clear all state, so that one recording cannot affect the next."""
        self._selector = SignerSelector(self._networks, self._area)
        self._track: _Track | None = None
        self._gain = GainControl()
        self._inference_t = -math.inf

    @property
    def track(self) -> Track | None:
        return self._selector.identity.track if self._selector.identity else None

    def track_frame(self, image: Array, t: float) -> Array:
        """Return (543, 2) landmarks, as fractions of the RGB `image`. `t`, in seconds, must increase."""
        if t - self._inference_t >= self._preset.inference_interval_s:
            self._run_inference(self._gain.amplify_image(image), t)
            self._inference_t = t
        landmarks = np.full(LANDMARK_COUNT, complex(np.nan, np.nan))
        if self._track:
            self._track.write_landmarks(landmarks, t)
            if t == self._inference_t:
                self._track.update_wrists(landmarks[WRISTS], t)
        return (landmarks.view(float).reshape(LANDMARK_COUNT, 2) / image.shape[1::-1]).astype(np.float32)

    def _run_inference(self, image: Array, t: float) -> None:
        if self._track and t - self._inference_t > TRACK.max_frame_gap_s:
            self._selector.mark_lost(self._inference_t, is_abrupt=True)
            self._track = None
        if self._track and not self._track.update_body(image, t, self._selector):
            self._selector.mark_lost(t, is_abrupt=self._track.is_cut)
            self._track = None
        if self._track:
            new_pose = self._selector.select_handover_target(image, t, self._track)
        else:
            new_pose = self._selector.select_signer(image, t)
        if new_pose:
            hand_tracker = HandTracker(self._networks["recrop"], self._networks["hand"], self._preset)
            self._track = _Track(new_pose, image, t, hand_tracker)
        if self._track and "face" in self._networks:
            self._track.update_face(self._networks["face"], image, t)


class _Track(Activity):
    """The signer's state. Each hand is tracked from its previous landmarks. The pose, which costs most, is
    estimated every `pose_interval_s`, and sooner if a hand is lost or an arm without a tracked hand moves.
    """

    def __init__(self, pose: Pose, image: Array, t: float, hand_tracker: HandTracker) -> None:
        super().__init__(pose, image, t)
        self._hand_tracker = hand_tracker
        self._hands: list[Hand | None] = [None, None]
        # Each wrist's last observed position, in pixels, and its stream time.
        self._wrists = np.zeros(2, complex)
        self._wrist_times = np.full(2, -math.inf)
        self._is_walking = False
        self.is_cut = False
        """Whether the latest frame changed more abruptly than a body moves."""
        self._step_change = 0.0
        self._face: Array | None = None
        self._face_t = -math.inf
        self._pose_t = self._full_pose_t = t
        self._match_hands(image, t)

    def update_body(self, image: Array, t: float, selector: SignerSelector) -> bool:
        """Update the hands and, if it is due, the pose. Returns False if the signer is lost."""
        body_change = self.measure_change(image, t)
        step_change = self._detector.measure_latest_step()
        cut_change = TRACK.signing_cut_change if self.has_raised_wrist else TRACK.resting_cut_change
        self.is_cut = step_change - self._step_change > cut_change
        self._step_change = step_change
        # The previous pose is enough to recognise the same person, and saves an inference.
        needs_verification = self.is_cut and not selector.verify_signer(
            self.pose, image, t, is_continuous=False
        )
        if not (
            self._track_hands(image, t) or needs_verification or self._is_pose_due(image, t, body_change)
        ):
            return True
        can_reuse_pose = not self._is_walking and t - self._full_pose_t < TRACK.full_pose_interval_s
        pose = selector.estimate_upper_body(image, self.pose) if can_reuse_pose else None
        if pose is None:
            pose = selector.estimate_pose(image, self.pose.region)
            self._full_pose_t = t
        if pose is None or not selector.verify_signer(pose, image, t, is_continuous=not needs_verification):
            return False
        displacement = abs(pose.neck - self.pose.neck) / pose.shoulder_width
        self._is_walking = (
            displacement > TRACK.neck_jitter and displacement / (t - self._pose_t) > TRACK.walking_speed
        )
        self._pose_t = t
        self.update_pose(pose, image)
        self._match_hands(image, t)
        return True

    def update_face(self, network: Network, image: Array, t: float) -> None:
        if t - self._face_t >= TRACK.face_interval_s:
            self._face = estimate_face(network, image, self.pose, self._face)
            self._face_t = t

    def write_landmarks(self, output: Array, t: float) -> None:
        """Write the known landmarks into the (543,) complex `output`, with the hands extrapolated to `t`."""
        pose = output[POSE]
        pose[:] = self.pose.landmarks
        for side, hand in enumerate(self._hands):
            if hand:
                predicted = hand.landmarks + hand.predict_shift(t)
                if hand.is_confident:
                    output[HANDS[side]] = predicted
                # Between pose estimates, the pose's wrist and finger landmarks move with the hand.
                pose[WRIST + side : UPPER_BODY_LANDMARK_COUNT : 2] += predicted[0] - pose[WRIST + side]
        if self._face is not None:
            output[FACE] = self._face

    def _track_hands(self, image: Array, t: float) -> bool:
        """Update the tracked hands. Returns whether a duplicate was dropped or a raised hand was lost."""
        is_lost = False
        for side, hand in enumerate(self._hands):
            if hand:
                self._wrists[side], self._wrist_times[side] = hand.landmarks[0], hand.t
                is_raised = (
                    self.pose.compute_vertical_offset(hand.landmarks[KNUCKLE]) < ARM.nearly_raised_offset
                )
                min_change = HAND.raised_change if is_raised else HAND.resting_change
                updated = self._hands[side] = self._hand_tracker.track_hand(image, hand, t, min_change)
                is_lost |= is_raised and not (updated and updated.is_confident)
        return self._drop_duplicate_hand() or is_lost

    def _is_pose_due(self, image: Array, t: float, body_change: float) -> bool:
        elapsed_s = t - self._pose_t
        preset = self._hand_tracker.preset
        interval_s = TRACK.walking_pose_interval_s if self._is_walking else preset.pose_interval_s
        return (
            (elapsed_s >= interval_s and body_change > ACTIVITY.motion_change)
            or elapsed_s >= SELECTION.static_interval_s
            or body_change > TRACK.departure_change
            or any(
                hand is None and arm.has_moved(image, elapsed_s, body_change)
                for hand, arm in zip(self._hands, self._arms, strict=True)
            )
        )

    def _match_hands(self, image: Array, t: float) -> None:
        """Match the hands to the wrists of a new pose. The hand network's own handedness is unreliable."""
        velocities = (self.pose.wrists - self._wrists) / self.pose.shoulder_width / (t - self._wrist_times)
        self._wrists[:], self._wrist_times[:] = self.pose.wrists, t
        self._arms = [
            Arm(self.pose, side, image, velocity, self._hand_tracker.preset)
            for side, velocity in enumerate(velocities)
        ]
        self._hands = [self._select_hand(side, image, t) for side in range(2)]
        self._drop_duplicate_hand()

    def _select_hand(self, side: int, image: Array, t: float) -> Hand | None:
        hand, arm = self._hands[side], self._arms[side]
        if hand and hand.is_confident and self._measure_wrist_distance(hand, side) < TRACK.max_wrist_distance:
            return hand
        detected = (
            self._hand_tracker.detect_hand(image, arm.search_region, t, arm.velocity)
            if arm.is_hand_searchable
            else None
        )
        if hand is None or (detected and detected.is_confident):
            return detected
        # A hand that is nearest to its own wrist is kept, since the error may be in the pose.
        is_own_side = self._measure_wrist_distance(hand, side) < self._measure_wrist_distance(hand, 1 - side)
        return hand if is_own_side else detected

    def _drop_duplicate_hand(self) -> bool:
        """If both sides track one hand, assign it to the nearer wrist. Returns whether a hand was dropped."""
        left, right = self._hands
        max_distance = TRACK.duplicate_distance * self.pose.shoulder_width
        if not (left and right) or np.abs(left.landmarks - right.landmarks).mean() > max_distance:
            return False
        distances = [self._measure_wrist_distance(left, 0), self._measure_wrist_distance(right, 1)]
        if max(distances) < TRACK.touching_wrist_distance:  # Two real hands, with the palms together.
            return False
        self._hands[int(np.argmax(distances))] = None
        return True

    def _measure_wrist_distance(self, hand: Hand, side: int) -> float:
        """Return the distance between the wrist of `hand` and the pose's on `side`, in shoulder widths."""
        return abs(hand.landmarks[0] - self.pose.wrists[side]) / self.pose.shoulder_width
