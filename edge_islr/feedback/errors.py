"""The Python API's name for a refusal. docs/feedback.md explains each `cause`."""

from edge_islr.teaching.errors import RequestRefused

FeedbackRefused = RequestRefused
