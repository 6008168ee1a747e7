"""One entry: the track of a raised hand, resampled to steps, classified and segmented."""

import math

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.recognition.spelling.confusion_network import (
    build_confusion_network,
    is_character,
    transcribe_path,
)
from edge_islr.recognition.spelling.context import Alphabet
from edge_islr.recognition.spelling.features import LOOKAHEAD_STEPS, STEP_S, WINDOW_OFFSETS
from edge_islr.recognition.spelling.model import SHAPE_CHANGE, HandshapeModel
from edge_islr.recognition.spelling.parameters import CHARACTER_TEMPERATURES, DECODER, ENTRY
from edge_islr.recognition.spelling.segmentation import (
    OTHER,
    TRANSITION,
    Segment,
    ViterbiDecoder,
    compute_emissions,
    compute_softmax,
    create_certain_emissions,
)


class Entry:
    """A hand is (21,) complex landmarks in pixels."""

    def __init__(self, model: HandshapeModel, alphabet: Alphabet, t: float, hand: Array) -> None:
        self.first_t = t
        self.last_t = t
        self.last_hand = hand
        self._model = model
        self._alphabet = alphabet
        self._info = model.get_alphabet(alphabet)
        self._state_count = len(self._info.characters) + 2
        self._decoder = ViterbiDecoder(self._state_count)
        # Padding makes the first and the last step resemble a hold, so neither is classified.
        self._decoder.push(create_certain_emissions(self._state_count, TRANSITION))
        self._steps = [hand]
        self._untracked_steps: set[int] = set()

    def push(self, t: float, hand: Array) -> None:
        """Add a frame that is later than `last_t`."""
        gap_s = t - self.last_t
        while (step_t := self.get_step_time(len(self._steps))) <= t + 1e-6:
            if gap_s > ENTRY.max_interpolated_gap_s:
                self._untracked_steps.add(len(self._steps))
            self._steps.append(hand + (self.last_hand - hand) * ((t - step_t) / gap_s))
        self.last_t = t
        self.last_hand = hand
        self._classify_steps(len(self._steps) - LOOKAHEAD_STEPS)

    def flush(self) -> None:
        """Classify the last steps, without their lookahead."""
        self._classify_steps(len(self._steps) - 1)

    def get_step_time(self, index: int) -> float:
        return self.first_t + index * STEP_S

    def get_step_hand(self, index: int) -> Array:
        return self._steps[index]

    def list_character_segments(self) -> list[Segment]:
        return [segment for segment in self._decoder.get_best_path() if is_character(segment, self._info)]

    def get_text(self) -> str:
        return transcribe_path(self._decoder.get_best_path(), self._info)

    def build_network(self) -> Array:
        """Return the confusion network. The entry must have a character segment."""
        emissions = np.array(self._decoder.emissions)
        temperature = CHARACTER_TEMPERATURES[self._alphabet]
        return build_confusion_network(self._decoder.get_best_path(), emissions, self._info, temperature)

    def compute_spelling_probability(self) -> float:
        """Return the probability that the hand was spelling, and not gesturing."""
        emissions = np.array(self._decoder.emissions)
        segments = self.list_character_segments()
        clarities = [
            np.exp(emissions[segment.start : segment.stop, segment.class_index]).mean()
            for segment in segments
        ]
        interior = emissions[segments[0].start : segments[-1].stop]
        other_s = compute_softmax(interior)[:, OTHER].sum() * STEP_S
        log_odds = (
            DECODER.spelling_bias
            + DECODER.spelling_gain_per_character * sum(clarities)
            - DECODER.spelling_cost_per_other_s * other_s
        )
        return (1 + math.tanh(log_odds / 2)) / 2

    def _classify_steps(self, stop: int) -> None:
        for index in range(len(self._decoder.emissions), stop):
            if index in self._untracked_steps:
                self._decoder.push(create_certain_emissions(self._state_count, OTHER))
                continue
            indices = (index + WINDOW_OFFSETS).clip(0, len(self._steps) - 1)
            window = np.array([self._steps[step] for step in indices])
            logits = self._model.compute_logits(window, self._alphabet)
            if not self._info.onsets:
                # Without moving characters, only the handshape identifies one, and motion adds noise.
                static_window = np.broadcast_to(window[np.abs(WINDOW_OFFSETS) <= 1].mean(0), window.shape)
                logits[:SHAPE_CHANGE] = self._model.compute_logits(static_window, self._alphabet)[
                    :SHAPE_CHANGE
                ]
            self._decoder.push(compute_emissions(logits))
