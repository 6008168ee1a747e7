"""Which feedback events a model was taught, and in which batches.

The model is the source of truth: a batch is active only while the model contains some of its exemplars.
history.json is written only as a file of a revision. The field names below are its keys, and those of the
review page's JSON.
"""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from edge_islr.avatar.trajectories import AvatarTrajectory
from edge_islr.model.exemplars import Exemplar, get_exemplar_id
from edge_islr.model.model_file import ModelInfo
from edge_islr.utils.errors import BadInput, summarize_error
from edge_islr.utils.files import FileChange, read_optional_bytes

HISTORY_FILE_NAME = "history.json"


class OutcomeCounts(BaseModel):
    """Event counts by prediction: the correct label, another label, or a rejection."""

    right: int = 0
    wrong: int = 0
    none: int = 0


class OutcomeChange(BaseModel):
    before: OutcomeCounts = OutcomeCounts()
    after: OutcomeCounts = OutcomeCounts()


class Comparison(BaseModel):
    """Outcomes of the models before and after a batch, on stored events that are exemplars of neither."""

    other_visitors: OutcomeChange = OutcomeChange()
    same_visitors: OutcomeChange = OutcomeChange()
    """Signs from the visits that supplied the batch's exemplars. These figures are optimistically biased."""
    no_sign: OutcomeChange = OutcomeChange()
    words: dict[str, OutcomeChange] = {}
    """Per label, over all visitors."""


class FeedbackBatch(BaseModel):
    id: str
    date: str
    picked: int
    """The number of selected events."""
    takes: dict[str, str]
    """The id of each added exemplar, keyed by event id."""
    motions: dict[str, AvatarTrajectory] = {}
    """The avatar trajectories of trained signs, from before the batch refitted them to its exemplars."""
    comparison: Comparison | None = None


_HISTORY_ADAPTER = TypeAdapter(list[FeedbackBatch])


def get_exemplar_ids(info: ModelInfo) -> set[str]:
    return {get_exemplar_id(exemplar) for sign in info.taught.values() for exemplar in sign.takes}


def read_batches(directory: Path) -> list[FeedbackBatch]:
    path = directory / HISTORY_FILE_NAME
    try:
        return _HISTORY_ADAPTER.validate_json(path.read_bytes()) if path.exists() else []
    except ValidationError as error:
        raise BadInput(f"{path} is damaged ({summarize_error(error)}). Restore it, or delete it.") from error


def load_active_batches(directory: Path, info: ModelInfo) -> list[FeedbackBatch]:
    """Return the batches, newest first, each reduced to the exemplars that it contributes to `info`."""
    active_batches = []
    unassigned_ids = get_exemplar_ids(info)
    for batch in reversed(read_batches(directory)):
        batch.takes = {
            event_id: exemplar_id
            for event_id, exemplar_id in batch.takes.items()
            if exemplar_id in unassigned_ids
        }
        if batch.takes:
            active_batches.append(batch)
            unassigned_ids -= set(batch.takes.values())
    return active_batches


def load_replaced_trajectories(directory: Path) -> dict[str, AvatarTrajectory]:
    return dict(item for batch in read_batches(directory) for item in batch.motions.items())


def find_taught_events(directory: Path, info: ModelInfo) -> dict[str, tuple[str, Exemplar]]:
    """Map event ids to their label and exemplar. Only the history knows the events that 0.2.0 taught."""
    event_ids = {value: key for batch in read_batches(directory) for key, value in batch.takes.items()}
    return {
        event_id: (label, exemplar)
        for label, sign in info.taught.items()
        for exemplar in sign.takes
        if (event_id := exemplar.event if exemplar.event else event_ids.get(get_exemplar_id(exemplar)))
    }


def build_history_change(directory: Path, batches: Sequence[FeedbackBatch]) -> FileChange:
    path = directory / HISTORY_FILE_NAME
    return FileChange(path, read_optional_bytes(path), _HISTORY_ADAPTER.dump_json(list(batches)))
