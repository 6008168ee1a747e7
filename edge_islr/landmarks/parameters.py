"""Parameters of the `fast` tracker: one class for each component, and the presets of `tracker.effort`.

Unless a comment gives another unit, lengths are in shoulder widths, offsets are measured downwards from the
neck, and a change is the fraction of a region's pixels that changed. Intervals are just under a whole number
of frames at 10, 30 and 60 fps, so that timestamp jitter does not shift them by a frame.
"""

from dataclasses import dataclass

from edge_islr.features.body import RAISED_MAX_OFFSET


@dataclass(frozen=True)
class TrackerPreset:
    hand_network: str  # Key in `NETWORK_SPECS`.
    search_scale: float  # Size of a new hand's search region, relative to the hand in the pose.
    initial_shift: float  # Shift of a new hand's first crop, as a fraction of its side; negative is distal.
    inference_interval_s: float  # Minimum time between frames on which the networks run.
    pose_interval_s: float  # Maximum time between pose estimates for a signer who moves without walking.
    presence_threshold: float  # Minimum probability of a reported hand. The lite network's are lower.
    # Use the upper-body network instead of the full pose where possible, and update a lowered arm only after
    # motion in front of the chest.
    use_upper_body_model: bool


LOW_EFFORT_PRESET = TrackerPreset(
    hand_network="hand_lite",
    # The lite network detects more new hands with these two values than with MediaPipe's.
    search_scale=2.1,
    initial_shift=-0.04,
    # 15 inferences a second at 15, 30 and 60 fps, with a margin for timestamp jitter.
    inference_interval_s=0.055,
    pose_interval_s=0.79,
    presence_threshold=0.2,
    use_upper_body_model=True,
)
HIGH_EFFORT_PRESET = TrackerPreset(
    hand_network="hand",
    search_scale=2.7,
    initial_shift=-0.1,
    inference_interval_s=0.0,
    pose_interval_s=0.39,
    presence_threshold=0.4,
    use_upper_body_model=False,
)


@dataclass(frozen=True)
class ChangeParameters:
    thumbnail_side: int = 24  # Regions are compared at this resolution, in pixels.
    # Grey levels (of 255) above which a pixel has changed. Exceeds sensor and codec noise in a dim room.
    pixel_threshold: int = 14


@dataclass(frozen=True)
class BodyParameters:
    area_margin: float = 0.05  # Margin of the detector's crop around `camera.region`, in image widths.
    merge_iou: float = 0.3  # Detections whose intersection over union exceeds this are merged.
    pose_region_scale: float = 1.25  # Size of the pose crop, relative to the body.
    presence_threshold: float = 0.5  # Minimum probability of a pose.
    refinement_threshold: float = 0.5  # Minimum heatmap probability for refining a landmark.
    head_region_scale: float = 2.0  # Size of the first face crop, relative to the pose's head landmarks.
    face_region_scale: float = 1.5  # Size of later face crops, relative to the previous mesh.
    max_face_drift: float = 0.25  # Maximum distance of the previous mesh from the head, in head crop sides.


@dataclass(frozen=True)
class UpperBodyParameters:
    region_shift: float = 0.2  # Offset of the crop's centre, as a fraction of its side.
    landmark_threshold: float = 0.2  # Heatmap peak above which a landmark is updated.
    shoulder_threshold: float = 0.3  # Minimum heatmap peak of both shoulders.
    hand_threshold: float = 0.15  # Mean heatmap peak of a hand's four landmarks above which it is updated.
    visibility_threshold: float = 0.5  # A wrist with a lower visibility is out of view.
    max_shoulder_displacement: float = 0.2  # A larger displacement requires the full pose.
    min_wrist_distance: float = 0.2  # Closer wrists may be two peaks on one hand.
    max_hand_length: float = 0.7  # Maximum distance from the wrist to a finger landmark.
    max_forearm_length: float = 1.3  # Maximum distance from the elbow to the wrist.
    resting_offset: float = 0.75  # A resting arm's wrist stays below this offset.
    max_resting_displacement: float = 0.4  # A resting arm's wrist moves less than this.


@dataclass(frozen=True)
class ArmParameters:
    low_offset: float = RAISED_MAX_OFFSET + 0.1  # An arm is lowered, and a fast hand not searched, below it.
    nearly_raised_offset: float = RAISED_MAX_OFFSET + 0.3  # A hand above it may be starting a sign.
    max_search_offset: float = RAISED_MAX_OFFSET + 0.5  # No hand is searched for below it.
    max_falling_search_offset: float = 0.85  # No falling hand is searched for below it.
    fast_speed: float = 2.0  # A wrist is fast above this many shoulder widths a second.
    visibility_threshold: float = 0.1  # Wrist visibility above which its hand is searched for.
    low_interval_s: float = 0.06  # Minimum time between pose estimates that a lowered arm triggers.
    falling_interval_s: float = 0.09  # The same for a falling arm.
    motion_region_side: float = 1.0  # Side of the region around the hand that is checked for motion.
    low_change: float = 0.1  # Change of that region above which a lowered or falling arm has moved.
    raised_change: float = 0.04  # The same for a raised arm.
    chest_offset: float = 0.7  # Offset of the region that a rising hand passes through.
    chest_side: float = 0.8  # Side of that region.
    chest_margin: float = 0.3  # Minimum distance of its centre from the bottom of the image.
    chest_change: float = 0.2  # Change of that region above which a lowered arm may have risen.
    body_change: float = 0.12  # The same for the upper body, for a dark sleeve or a hand beside the chest.


@dataclass(frozen=True)
class HandParameters:
    """A low-confidence hand is usually motion-blurred. Its position is accurate enough to track briefly, but
    its fingers are not, so it is not reported.
    """

    region_shift: float = -0.1  # Shift of the crop, as a fraction of its side; negative is distal.
    region_scale: float = 2.0  # Size of the crop, relative to the landmarks' bounding box.
    change_region_scale: float = 0.8  # Size of the region that is checked for motion, relative to the crop.
    raised_change: float = 0.03  # A raised hand is static while the change of that region is smaller.
    resting_change: float = 0.2  # The same for a resting hand.
    momentum: float = 0.7  # Fraction of the last velocity that is extrapolated.
    max_extrapolation_s: float = 0.1  # Maximum duration of extrapolation.
    dead_zone: float = 0.03  # A smaller extrapolated shift, as a fraction of the crop's side, is noise.
    new_presence_ratio: float = 0.5  # Minimum probability of a new hand, relative to `presence_threshold`.
    tracked_presence: float = 0.03  # Minimum probability of a tracked hand.
    low_confidence_timeout_s: float = 0.08  # After this, a tracked hand must reach `presence_threshold`.


@dataclass(frozen=True)
class TrackParameters:
    walking_pose_interval_s: float = 0.09  # Time between pose estimates while the signer walks.
    full_pose_interval_s: float = 3.99  # The upper-body network may replace the full pose for this long.
    face_interval_s: float = 0.09  # Minimum time between face estimates.
    departure_change: float = 0.35  # Arms change less of the upper body. Above it, the signer may have left.
    # A larger rise in the upper body's change from frame to frame may be a cut to another person.
    resting_cut_change: float = 0.1
    signing_cut_change: float = 0.16
    max_frame_gap_s: float = 0.7  # After a longer time without a frame, the signer must be re-identified.
    walking_speed: float = 0.4  # The signer walks if the neck exceeds this many shoulder widths a second.
    neck_jitter: float = 0.05  # A smaller neck displacement is estimation noise.
    max_wrist_distance: float = 0.5  # A hand further from the pose's wrist is detected again.
    duplicate_distance: float = 0.06  # Two hands with a smaller mean landmark distance may be duplicates.
    touching_wrist_distance: float = 0.3  # They are distinct if each is within this of its own pose wrist.


@dataclass(frozen=True)
class ActivityParameters:
    region_side: float = 2.0  # Side of the upper-body region around the neck that is checked for motion.
    motion_change: float = 0.03  # Change of that region above which the body has moved.
    signing_displacement: float = 0.25  # A raised wrist that moves further is signing, not just held up.


@dataclass(frozen=True)
class SelectionParameters:
    detection_interval_s: float = 0.19  # Time between detections without a signer, while the scene changes.
    bystander_interval_s: float = 0.99  # Time between detections of other people while the signer rests.
    bystander_pose_interval_s: float = 0.19  # Time between pose estimates for a moving bystander.
    initial_pose_interval_s: float = 0.055  # The same in the first `bystander_interval_s` of a track.
    personal_half_width: float = 1.3  # Motion further sideways from the signer's neck is somebody else's.
    static_interval_s: float = 1.99  # Time between detections, and pose estimates, in a static scene.
    scene_check_interval_s: float = 0.09  # Minimum time between checks of the scene for motion.
    scene_change: float = 0.005  # The scene is static while its change is smaller.
    reacquire_interval_s: float = 0.125  # Time between detections while a lost signer may reappear.
    idle_timeout_s: float = 5.0  # After this long without signing, a signing bystander gets the track.
    motionless_timeout_s: float = 1.0  # After this long without motion, any raised hand gets the track.
    static_track_timeout_s: float = 10.0  # After this, so does a background person: it is probably a poster.
    association_distance: float = 0.8  # Two observations of a neck within this distance are one person.
    foreground_scale_ratio: float = 1.35  # A person above this multiple of the signer's size is in front.
    background_scale_ratio: float = 0.75  # A person below this multiple of the signer's size is behind.
    torso_length: float = 1.5  # Typical length of a torso.
    head_radius: float = 0.45  # Radius of the mask that hides a known person from the detector.


@dataclass(frozen=True)
class AppearanceParameters:
    patch_side: int = 16  # Cells on each side of a patch.
    head_side: float = 0.8
    head_offset: float = -0.08  # From the centroid of the head's landmarks, to include the hair.
    chest_side: float = 1.0
    chest_offset: float = 0.3
    level_offset: float = 20  # Grey levels added before the logarithm, which would amplify dark noise.
    chroma_weight: float = 3.0  # Weight of the colour ratios, relative to the intensity.
    max_cell_error: float = 0.4  # Limits the effect of a small unmasked occlusion.
    min_visible_fraction: float = 0.25  # A patch with a smaller fraction of unmasked cells is not compared.
    arm_width: float = 0.3  # Width of a forearm's mask.
    hand_width: float = 0.45  # Width of a hand's mask.
    hand_length_ratio: float = 1.5  # Its length, relative to the pose's wrist-to-index distance.


@dataclass(frozen=True)
class IdentityParameters:
    """A distance is that of `Appearance.measure_distance`."""

    max_reacquire_distance: float = 0.04  # After a gap or a cut.
    max_resting_distance: float = 0.08  # Within a continuous track, with both wrists lowered.
    max_signing_distance: float = 0.15  # The same with a raised wrist.
    gallery_size: int = 8  # The number of earlier appearances at rest that are kept.
    gallery_interval_s: float = 0.49  # Minimum time between them.
    max_dropout_s: float = 0.15  # A track that is lost without a cut, for less than this, is continuous.
    # A shorter track is not reacquired. Its appearance may be of a person who was half outside the image.
    min_track_s: float = 0.3
    reacquire_timeout_s: float = 1.25  # For this long, only the lost signer's position is searched.
    undecided_timeout_s: float = 3.0  # The same while an undecided candidate is there.
    candidate_timeout_s: float = 0.45  # A candidate that is not detected for this long has left.
    # A candidate is somebody new after staying within `max_displacement` for `confirmation_s`. The gap that
    # this leaves in the landmarks also ends the visit in an extracted clip, which has no track ids.
    confirmation_s: float = 0.25
    max_displacement: float = 0.2


@dataclass(frozen=True)
class GainParameters:
    grid_side: int = 16  # Pixels that are sampled along the longer side.
    level_quantile: float = 0.97  # The image's level is this quantile of the samples, in grey levels.
    min_level: int = 64  # An image with a lower level is amplified.
    target_level: int = 210
    max_gain: float = 10.0
    blur_side: int = 5  # Side of the Gaussian kernel, in pixels.


CHANGE = ChangeParameters()
BODY = BodyParameters()
UPPER_BODY = UpperBodyParameters()
ARM = ArmParameters()
HAND = HandParameters()
TRACK = TrackParameters()
ACTIVITY = ActivityParameters()
SELECTION = SelectionParameters()
APPEARANCE = AppearanceParameters()
IDENTITY = IdentityParameters()
GAIN = GainParameters()
