"""A model with one exemplar per label, and a feedback directory of synthetic events."""

import uuid

from edge_islr.core.config import Config
from edge_islr.datasets.loader import Loader
from edge_islr.datasets.writer import DatasetWriter
from edge_islr.feedback.store import FeedbackStore
from edge_islr.teaching.teach import TeachOptions, teach_model
from edge_islr.utils.workers import Workers
from synthetic import make_sign_clip


def teach_initial_model(directory, labels):
    for label in labels:
        DatasetWriter(directory / "first").add_clip(make_sign_clip(label), label, "first")
    loader = Loader(directory / "first", Config(), Workers())
    teach_model(loader, lambda: None, directory / "first.onnx", TeachOptions(only=True))
    return directory / "first.onnx"


def store_events(feedback, events):
    """Store (true label, predicted label, visit) triples, and return the events' ids."""
    ids = [uuid.uuid4().hex for _ in events]
    for seed, (event_id, (label, predicted_label, visit)) in enumerate(zip(ids, events, strict=True), 1):
        message = {"id": event_id, "run": "0" * 32, "visit": visit, "label": predicted_label or ""}
        FeedbackStore(feedback).put_event(message, make_sign_clip(label, seed).strip_face(), label, ())
    return ids
