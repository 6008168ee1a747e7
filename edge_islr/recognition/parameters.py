"""The hand-set parameters between a frame's landmarks and an event. Lengths are in shoulder widths."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SegmentationParameters:
    # An interval ends this long after its last raised frame, if the hands are:
    rest_timeout_s: float = 0.19  # at their rest position
    hangover_s: float = 0.5  # lowered, but above their rest position
    low_sign_timeout_s: float = 2.5  # lowered and still moving
    lost_hand_timeout_s: float = 1.0  # missing, and were not seen to go down
    lowered_wrist_offset: float = 0.75  # A missing hand counts as lowered if its wrist is below this.
    min_moving_extent: float = 0.1  # A hand is moving if its extent over `moving_span_s` exceeds this.
    moving_span_s: float = 0.5
    idle_search_period_s: float = 0.19
    idle_search_spans_s: tuple[float, ...] = (3.7, 2.0)  # The first exceeds IDLE_HAND.min_duration_s.
    idle_exit_frame_count: int = 2  # An idle hand is released after this many frames elsewhere.
    idle_lost_timeout_s: float = 2.0  # It is also released after being missing for this long.


@dataclass(frozen=True)
class DecoderParameters:
    period_s: float = 0.19  # between classifications; just under whole frames at 10, 15, 30 and 60 fps
    left_context_s: float = 0.5  # included before a window, for imputation
    min_sign_s: float = 0.25
    min_unknown_s: float = 1.0  # Shorter unexplained motion beside a sign is only its transition.
    retraction_s: float = 0.5  # Motion in this last part of a hold is only the hands leaving it.
    commit_delay_s: float = 0.8  # After this, no longer window is expected to replace a selected one.
    # A whole segment may be one sign up to `max_stretch` times the longest window length, or up to
    # `max_slow_stretch` times if the hands' median speed, per second, is below `slow_speed`.
    max_stretch: float = 1.2
    max_slow_stretch: float = 3.0
    slow_speed: float = 1.5
    min_window_length_ratio: float = 0.95  # to the shortest window length
    min_window_confidence: float = 0.3  # Other windows are pruned before selection.
    min_motion_extent: float = 0.15  # of a fingertip; with less, the hands are merely held
    min_repeat_extent: float = 0.4  # of a hand, for one label to count twice in a row
    max_overlap_s: float = 0.25  # Two signs may both claim the transition between them.
    # Selecting two windows costs this fraction of their duration, or the second if they have one label.
    split_cost: float = 0.19
    repeat_cost: float = 0.24
    # The spotter's features of the confidence model. Unexplained motion counts up to this on each side.
    max_unexplained_s: float = 1.0
    # Unrecognised motion in the last `history_s` counts beyond a grace period, in which a rejected sign can
    # be repeated at no cost.
    history_s: float = 10.0
    grace_period_s: float = 3.0
    max_unknown_history_s: float = 4.0


@dataclass(frozen=True)
class MatchParameters:
    shortlist_size: int = 16  # Only this many signs are aligned step by step,
    context_shortlist_size: int = 5  # with this many of each context,
    neighbor_count: int = 3  # and only this many exemplars of each.
    time_offset_penalty: float = 0.4  # similarity lost by matching a first step with a last step
    log_ratio_tolerance: float = 0.3  # of a window's duration and motion extent to an exemplar's
    min_part_similarity: float = 0.5  # Below this, a sign differs in one whole feature group.
    # The window is also matched with the time reversal of each sign that is this similar.
    reversal_check_min_similarity: float = 0.6
    signer_smoothing: float = 0.4  # weight of other signers' exemplars in a taught exemplar's embedding


@dataclass(frozen=True)
class DecisionParameters:
    early_exit_log_odds: float = -2.0  # The network is skipped if no sign can exceed this.
    min_expected_log_ratio: float = 1.7  # of an expected sign's prior to that of the model's other signs
    min_suggestion_probability: float = 0.3
    max_suggestion_count: int = 3
    top_count: int = 5
    # A rejection is `ambiguous` if two labels have this total probability, and the second this part of it.
    ambiguous_pair_probability: float = 0.75
    ambiguous_runner_up_fraction: float = 0.2


SEGMENTATION = SegmentationParameters()
DECODER = DecoderParameters()
MATCHING = MatchParameters()
DECISION = DecisionParameters()
