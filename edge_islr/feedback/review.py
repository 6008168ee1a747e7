"""The data and the operations behind the review page, and behind apps' changes of taught events."""

import datetime
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from edge_islr.core.config import Config
from edge_islr.datasets.dataset import DataSet, Sample
from edge_islr.feedback import history
from edge_islr.feedback.comparison import compare_models
from edge_islr.feedback.erasure import erase_recordings
from edge_islr.feedback.store import FeedbackStore, StoredEvent
from edge_islr.model.editing import remove_exemplars
from edge_islr.model.exemplars import get_exemplar_id
from edge_islr.model.model_file import ModelInfo
from edge_islr.model.store import Confirm, Revision
from edge_islr.recognition.classifier import Classifier
from edge_islr.teaching.errors import RequestRefused
from edge_islr.teaching.transaction import ModelTransaction, open_transaction


def build_overview(config: Config, info: ModelInfo) -> dict[str, Any]:
    """The events include those that only the model holds, such as another kiosk's, so they can be erased."""
    store = FeedbackStore(config.feedback)
    store.follow_model(info)
    taught = history.find_taught_events(store.directory, info)
    stored = {event.id: event for event in store.list_events()}
    model_only = {
        event_id: StoredEvent(event_id, label, None, exemplar.visit or "", "", "")
        for event_id, (label, exemplar) in taught.items()
        if event_id not in stored
    }
    return {
        "events": [
            vars(event) | {"taught": event.id in taught, "stored": event.id in stored}
            for event in (stored | model_only).values()
        ],
        "labels": info.all_labels,
        "rounds": [_summarize_batch(batch) for batch in history.load_active_batches(store.directory, info)],
        "used_bytes": store.count_used_bytes(),
        "max_bytes": store.max_bytes,
    }


@dataclass
class Review:
    """Each public method applies one change, and calls `reload` if it modified the model."""

    config: Config
    reload: Confirm

    def __post_init__(self) -> None:
        self._store = FeedbackStore(self.config.feedback)

    def teach_events(self, event_ids: Collection[str], *, dry_run: bool = False) -> dict[str, Any]:
        """Teach the events, and compare the old and new models on the other events."""
        selected_ids = set(event_ids)
        directory = self._store.directory
        with self._open_transaction() as transaction:
            before = transaction.model.info
            taught_ids = set(history.find_taught_events(directory, before))
            self._teach_signs(transaction, selected_ids)
            after = transaction.model.info
            added = {
                event_id: get_exemplar_id(exemplar)
                for event_id, (_, exemplar) in history.find_taught_events(directory, after).items()
                if event_id in selected_ids and event_id not in taught_ids
            }
            if not added:
                raise RequestRefused(
                    "not_taught",
                    "The model already has the selected events, or their labels are at the exemplar limit.",
                )
            cpu_config = Config(backend="cpu", recognition=self.config.recognition)
            classifiers = (
                Classifier(cpu_config, each) for each in (transaction.base_model, transaction.model)
            )
            new_labels = after.taught.keys() - before.taught.keys()
            batch = history.FeedbackBatch(
                id=uuid.uuid4().hex,
                date=datetime.date.today().isoformat(),
                picked=len(selected_ids),
                takes=added,
                motions={label: before.motions[label] for label in new_labels & before.motions.keys()},
                comparison=compare_models(self._store, selected_ids, taught_ids, *classifiers),
            )
            if not dry_run:
                change = history.build_history_change(directory, [*history.read_batches(directory), batch])
                transaction.commit(Revision(action="teach", is_undoable=False, files=[change]), self.reload)
        return _summarize_batch(batch)

    def roll_back_batch(self, batch_id: str) -> None:
        with self._open_transaction() as transaction:
            for batch in history.load_active_batches(self._store.directory, transaction.model.info):
                if batch.id == batch_id:
                    self._remove_exemplars(transaction, batch.takes)

    def update_labels(self, event_ids: Collection[str], label: str | None) -> None:
        """Remove from the model the exemplars taught under other labels, and then relabel the events."""
        with self._open_transaction() as transaction:
            info = transaction.model.info
            new_label = self._store.validate_label(event_ids, label, info.all_labels)
            taught = history.find_taught_events(self._store.directory, info)
            changed_ids = [key for key in event_ids if key in taught and taught[key][0] != new_label]
            self._remove_exemplars(transaction, changed_ids)
            self._store.update_labels(event_ids, label, info.all_labels)

    def delete_events(self, event_ids: Collection[str]) -> dict[str, Any]:
        return asdict(erase_recordings(self.config, self.reload, event_ids=event_ids))

    def erase_visits(self, event_ids: Collection[str]) -> dict[str, Any]:
        """Erase the events, and every other event of their visits."""
        selected_ids = set(event_ids)
        with self._open_transaction() as transaction:
            events = build_overview(self.config, transaction.model.info)["events"]
        visits = {event["signer"] for event in events if event["id"] in selected_ids}
        return asdict(erase_recordings(self.config, self.reload, signers=visits, event_ids=event_ids))

    @contextmanager
    def _open_transaction(self) -> Iterator[ModelTransaction]:
        with open_transaction(self.config) as transaction:
            self._store.follow_model(transaction.model.info)
            yield transaction

    def _teach_signs(self, transaction: ModelTransaction, event_ids: Collection[str]) -> None:
        samples = [
            Sample(self._store.get_clip_path(event.id), event.label, event.signer)
            for event in self._store.list_events()
            if event.label and event.id in event_ids
        ]
        if not samples:
            raise RequestRefused("not_taught", "None of the selected events is a stored sign. Select others.")
        try:
            transaction.teach_examples(transaction.load_examples(DataSet(self._store.directory, samples)))
        except RequestRefused as error:
            raise RequestRefused("not_taught", str(error)) from error

    def _remove_exemplars(self, transaction: ModelTransaction, event_ids: Collection[str]) -> None:
        taught = history.find_taught_events(self._store.directory, transaction.model.info)
        if exemplar_ids := {get_exemplar_id(taught[key][1]) for key in event_ids if key in taught}:
            trajectories = history.load_replaced_trajectories(self._store.directory)
            transaction.set_model(remove_exemplars(transaction.model, exemplar_ids, trajectories))
            transaction.commit(Revision(action="remove", is_undoable=False), self.reload)


def _summarize_batch(batch: history.FeedbackBatch) -> dict[str, Any]:
    return batch.model_dump(exclude={"motions"}) | {"takes": len(batch.takes)}
