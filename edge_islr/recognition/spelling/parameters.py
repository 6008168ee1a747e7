"""The constants of spelling. Scores and costs are in nats."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EntryParameters:
    """When an entry begins and ends. Lengths are in shoulder widths."""

    lowered_timeout_s: float = 0.3  # An entry ends when the hand has been lowered for this long,
    lost_timeout_s: float = 1.0  # or when neither it nor a raised wrist has been tracked for this long.
    occluded_timeout_s: float = 2.5  # With a raised wrist and no hand, the entry is truncated after this.
    max_occlusion_s: float = 0.55  # A raised hand that is untracked for longer may have spelled unseen.
    max_interpolated_gap_s: float = 0.26  # A longer gap in the hand's track may hide a character.
    max_duration_s: float = 90.0
    min_lead_in_s: float = 1.0  # After lost frames, an earlier character may not be the entry's first.
    lowering_distance: float = 0.5  # A hand this far below its last character is lowered, as onto a desk.
    max_hand_jump: float = 0.5  # A hand farther from the last position is the other hand.
    hand_switch_margin: float = 0.2  # Before the first character, a hand this much higher takes over.


@dataclass(frozen=True)
class DecoderParameters:
    """The segmentation, the confusion network and the decision."""

    temperature: float = 1.2  # Softens the character logits, which are overconfident on unseen people.
    min_character_probability: float = 0.003  # Floors of the emissions, which bound one step's influence.
    min_transition_probability: float = 0.004
    other_prior: float = 0.15  # Scales the probability of a handshape that is no character.
    shape_change_weight: float = 0.5  # The fraction by which a change of shape lowers that of a hold.
    insertion_penalty: float = 4.0  # The cost of entering a character's state.
    max_edit_cost: float = 11.0  # No inserted, deleted or substituted character costs more.
    edge_character_bias: float = 2.0  # The prior log odds that a first or last hold is a character.
    # An unreadable hold may still be a character. A relaxed hand is more common before an entry than after.
    min_leading_log_odds: float = -4.5
    min_trailing_log_odds: float = -2.5
    max_onset_s: float = 0.55  # A longer initial pose of a moving character is probably a character itself.
    onset_cost_per_s: float = 8.0
    max_stroke_gap_s: float = 0.3  # Segments that are farther apart are not parts of one moving character.
    max_tail_gap_s: float = 0.12  # The same limit, for the final pose of a moving character.
    max_pause_s: float = 0.8  # A longer transition may hide a character.
    pause_cost: float = 8.0  # The cost of a character in a transition of `max_pause_s`,
    pause_cost_per_s: float = 10.0  # which falls at this rate.
    name_temperature: float = 1.7  # Softens the confusion network for names, which tolerate a misread letter.
    beam_width: int = 24
    # The prior of a string outside the context, relative to that of a string inside.
    wrong_length_prior: float = 0.05
    unlisted_number_prior: float = 0.2
    unlisted_name_prior: float = 0.004
    unlisted_prior_per_letter: float = 0.25  # A short name has this prior to the power of its length - 1.
    # The log odds that an entry is spelling, and not a gesture, are linear in these.
    spelling_bias: float = -0.5
    spelling_gain_per_character: float = 2.5
    spelling_cost_per_other_s: float = 1.5
    min_spelling_probability: float = 0.7
    min_string_probability: float = 0.9
    min_listed_name_probability: float = 0.75  # Lower, since `name_temperature` understates it.
    min_suggestion_likelihood: float = 2e-4  # Relative to the likeliest string.


@dataclass(frozen=True)
class LinearScale:
    slope: float
    bias: float

    def compute_log_odds(self, score_difference: float) -> float:
        return float(self.slope * score_difference + self.bias)


@dataclass(frozen=True)
class EditParameters:
    """Converts a difference of path scores to the log odds that a slot holds a character.

    These, `log_deviation` and `interval_bias` maximize the likelihood of the true strings of 700 spliced
    numbers of the development person, 300 of them with an irregular rhythm.
    """

    hold: LinearScale = LinearScale(0.8, -3.0)  # A segment, against a transition.
    double: LinearScale = LinearScale(1.85, -0.8)  # Two segments of one class, against one segment.
    change: LinearScale = LinearScale(1.8, 0.7)  # Two segments of different classes, against one segment.
    short_segment_slope: float = 2.7  # Times the log of a segment's duration over the median, if it is less.
    split: LinearScale = LinearScale(1.55, -4.2)  # A transition inside a segment.
    gap: LinearScale = LinearScale(1.0, -4.95)  # A hold inside a transition,
    gap_gain_per_s: float = 3.7  # which is likelier in a long one,
    max_gap_s: float = 0.5  # up to this duration,
    edge_gap_bias: float = 2.3  # and before the first segment or after the last.


@dataclass(frozen=True)
class RhythmParameters:
    """The distribution of the interval between two characters' onsets, given the entry's period."""

    period_range_s: tuple[float, float] = (0.36, 1.4)
    period_count: int = 7
    log_deviation: float = 0.265
    interval_bias: float = 1.45
    short_interval_floor: float = 0.0025  # Both floors are relative to the weight of an interval of 1 period.
    long_interval_floor: float = 0.02


CHARACTER_TEMPERATURES = {"letters": 1.25, "digits": 0.32}
"""Temperature scaling of a slot's characters, by maximum likelihood on the development person's entries."""

EDITS = EditParameters()
RHYTHM = RhythmParameters()
ENTRY = EntryParameters()
DECODER = DecoderParameters()
