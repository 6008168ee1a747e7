"""An online Viterbi decoder, whose HMM has one state for each class and a transition between any two."""

from typing import NamedTuple

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.recognition.spelling.model import SHAPE_CHANGE, TRAVEL
from edge_islr.recognition.spelling.parameters import DECODER

# The HMM's states are the characters, followed by these two.
OTHER = -2  # A held handshape that is no character.
TRANSITION = -1


class Segment(NamedTuple):
    """The steps from `start` up to `stop`, in which one class is held."""

    class_index: int
    start: int
    stop: int


def compute_softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def compute_emissions(logits: Array) -> Array:
    """Convert one step's network outputs to the log probability of each state, softened and floored."""
    shape_change, travel = (1 + np.tanh(logits[[SHAPE_CHANGE, TRAVEL]] / 2)) / 2
    transition = max(shape_change, travel)
    # Tracking errors also change the shape, so that alone is weak evidence against a continued hold.
    hold = (1 - travel) * (1 - DECODER.shape_change_weight * shape_change)
    held = compute_softmax(logits[:SHAPE_CHANGE] / DECODER.temperature)
    held[-1] *= DECODER.other_prior
    held *= hold / held.sum()
    return np.log(
        np.append(held + DECODER.min_character_probability, transition + DECODER.min_transition_probability)
    )


def create_certain_emissions(state_count: int, state: int) -> Array:
    """Return the emissions of an unclassified step, which decodes as `state`."""
    emissions = np.full(state_count, np.log(DECODER.min_character_probability))
    emissions[state] = 0
    return emissions


class ViterbiDecoder:
    def __init__(self, state_count: int) -> None:
        self.emissions: list[Array] = []
        self._scores = np.full(state_count - 1, -np.inf)
        self._starts = np.zeros(state_count - 1, int)
        self._transition_score = 0.0
        # For each step, the segments of the best path that is in the transition state before that step.
        self._paths: list[tuple[Segment, ...]] = [()]

    def push(self, emissions: Array) -> None:
        entry_score = self._transition_score - DECODER.insertion_penalty
        self._paths.append(self.get_best_path())
        self._transition_score = max(self._transition_score, self._scores.max()) + emissions[TRANSITION]
        self._starts[entry_score > self._scores] = len(self.emissions)
        self._scores = np.maximum(self._scores, entry_score) + emissions[:TRANSITION]
        self.emissions.append(emissions)

    def get_best_path(self) -> tuple[Segment, ...]:
        best = int(self._scores.argmax())
        if self._scores[best] <= self._transition_score:
            return self._paths[-1]
        start = int(self._starts[best])
        return (*self._paths[start], Segment(best, start, len(self.emissions)))
