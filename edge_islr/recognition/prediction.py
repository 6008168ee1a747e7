"""The classifier's prediction for a clip or a window, and the reasons for rejecting one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from edge_islr.core.clips import Clip
from edge_islr.features.body import fit_body_frame
from edge_islr.features.framing import has_lost_hands, is_badly_framed
from edge_islr.recognition.parameters import DECISION

Reason = Literal["unknown_sign", "ambiguous", "not_expected", "hands_lost", "badly_framed", "nobody"]


@dataclass(frozen=True)
class Guess:
    label: str | None
    """The accepted label, or None if the prediction is rejected."""
    confidence: float
    top: list[tuple[str, float]]
    """The likeliest labels with their probabilities. It is empty if no body or no hand was tracked."""
    threshold: float = 0
    """The confidence that acceptance requires. It differs between trained and taught signs."""
    reason: Reason | None = None
    """Why `label` is None."""
    suggestions: list[str] = field(default_factory=list)
    """For a rejected prediction, up to three labels that are worth asking about, best first."""

    @property
    def best(self) -> str:
        """The top-1 label, whether or not it was accepted, or "" if there is none."""
        return self.top[0][0] if self.top else ""

    @property
    def is_recognized(self) -> bool:
        """Whether it is clearly one of the model's signs, expected or not."""
        return self.label is not None or self.reason == "not_expected"

    def reject_prediction(self, suggestions: Sequence[str] = ()) -> "Guess":
        pair = [probability for _, probability in self.top[:2]]
        is_ambiguous = (
            len(pair) == 2
            and sum(pair) >= DECISION.ambiguous_pair_probability
            and pair[1] >= DECISION.ambiguous_runner_up_fraction * sum(pair)
        )
        reason: Reason = "ambiguous" if is_ambiguous else "unknown_sign"
        return replace(self, label=None, reason=reason, suggestions=list(suggestions))

    def assign_rejection_reason(self, clip: Clip) -> "Guess":
        """If rejected, set `reason` to `nobody`, `badly_framed` or `hands_lost` if `clip` shows that."""
        if self.is_recognized:
            return self
        if fit_body_frame(clip.xy, clip.size) is None:
            return replace(self, reason="nobody")
        if is_badly_framed(clip):
            return replace(self, reason="badly_framed")
        return replace(self, reason="hands_lost") if has_lost_hands(clip) else self


NO_PREDICTION = Guess(None, 0.0, [], reason="unknown_sign")
