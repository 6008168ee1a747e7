"""Evaluates two models on the stored events that are exemplars of neither."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from edge_islr.core.clips import Clip, load_clip
from edge_islr.feedback.history import Comparison, OutcomeChange, OutcomeCounts, get_exemplar_ids
from edge_islr.feedback.store import FeedbackStore, StoredEvent, build_exemplar
from edge_islr.model.exemplars import get_exemplar_id
from edge_islr.recognition.classifier import Classifier
from edge_islr.utils.errors import BadInput

MAX_SCORED_EVENTS = 200  # Per group of `Comparison`, newest first.


def compare_models(
    store: FeedbackStore,
    selected_ids: Collection[str],
    taught_ids: Collection[str],
    before: Classifier,
    after: Classifier,
) -> Comparison | None:
    """Classify each event outside `selected_ids` as a whole clip, as `recognize` does, with both models.

    A visitor with an event in `selected_ids` or `taught_ids` does not count among the other visitors.
    Returns None for a model that uses face landmarks, which stored events lack.
    """
    if before.info.features.uses_face:
        return None
    events = store.list_events()[::-1]
    exemplar_ids = get_exemplar_ids(after.info)
    training_signers = {
        event.signer for event in events if event.id in selected_ids or event.id in taught_ids
    }
    training_signers |= {
        exemplar.visit or "" for sign in after.info.taught.values() for exemplar in sign.takes
    }
    held_out = [event for event in events if event.id not in selected_ids]
    signs = [event for event in held_out if event.label]
    comparison = Comparison()
    for group, group_events in (
        (comparison.other_visitors, [event for event in signs if event.signer not in training_signers]),
        (comparison.same_visitors, [event for event in signs if event.signer in training_signers]),
        (comparison.no_sign, [event for event in held_out if not event.label]),
    ):
        for label, clip in islice(_iter_untaught_clips(store, group_events, exemplar_ids), MAX_SCORED_EVENTS):
            changes = [group, comparison.words.setdefault(label, OutcomeChange())] if label else [group]
            _count_outcome([change.before for change in changes], before.classify_clip(clip).label, label)
            _count_outcome([change.after for change in changes], after.classify_clip(clip).label, label)
    return comparison


def _iter_untaught_clips(
    store: FeedbackStore, events: Iterable[StoredEvent], exemplar_ids: Collection[str]
) -> Iterator[tuple[str | None, Clip]]:
    """Yield the label and clip of each event whose exemplar is not in `exemplar_ids`."""
    for event in events:
        with suppress(BadInput):  # The visitor may have withdrawn the event since it was listed.
            clip = load_clip(store.get_clip_path(event.id))
            if get_exemplar_id(build_exemplar(clip)) not in exemplar_ids:
                yield event.label, clip


def _count_outcome(totals: Iterable[OutcomeCounts], predicted: str | None, expected: str | None) -> None:
    for counts in totals:
        if predicted is None:
            counts.none += 1
        elif predicted == expected:
            counts.right += 1
        else:
            counts.wrong += 1
