"""What Python programs may import. The rest of the package is free to change."""

from edge_islr.api.messages import (
    PartialEvent,
    Published,
    SignEvent,
    SpellingEvent,
    Status,
    SubscriberEvent,
    TextEvent,
    UnknownEvent,
)
from edge_islr.api.recognizer import EntryEvent, Recognizer
from edge_islr.api.subscriber import Subscriber
from edge_islr.feedback.errors import FeedbackRefused
from edge_islr.recognition.prediction import Guess
from edge_islr.recognition.spotter import Event
from edge_islr.recognition.verification import Verdict
from edge_islr.utils.errors import BadInput, Failure

__all__ = [
    "BadInput",
    "EntryEvent",
    "Event",
    "Failure",
    "FeedbackRefused",
    "Guess",
    "PartialEvent",
    "Published",
    "Recognizer",
    "SignEvent",
    "SpellingEvent",
    "Status",
    "Subscriber",
    "SubscriberEvent",
    "TextEvent",
    "UnknownEvent",
    "Verdict",
]
