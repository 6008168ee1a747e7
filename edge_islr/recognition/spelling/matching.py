"""Ranks the strings that a confusion network can spell, given a context."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from edge_islr.core.skeleton import Array
from edge_islr.recognition.spelling.confusion_network import EMPTY
from edge_islr.recognition.spelling.context import SpellingContext, fold_text
from edge_islr.recognition.spelling.parameters import DECODER

TOP_COUNT = 3
_BRANCH_COUNT = 5  # The beam search extends a prefix by this many of a slot's likeliest columns.


@dataclass(frozen=True)
class Ranking:
    top: list[tuple[str, float]] = field(repr=False)
    """The likeliest strings that the context allows, with their posteriors. Implausible ones are omitted."""
    outside_probability: float
    """The posterior that the entry is a string which the context does not allow."""
    is_decisive: bool
    """Whether the first string of `top` is probable enough to accept."""


class Matcher:
    def __init__(self, context: SpellingContext, characters: str) -> None:
        self._context = context
        self._characters = characters
        keys = {text: fold_text(text) for text in context.candidates or ()}
        keys = {text: key for text, key in keys.items() if context.length in (None, len(key))}
        self._keys = set(keys.values())
        symbols = sorted({fold_text(character) for character in characters})
        # Sums the columns of characters that match alike, such as C and Ç. The last column stays zero, for
        # the symbols of candidates that the alphabet lacks.
        self._folding = np.array(
            [[fold_text(character) == symbol for symbol in [*symbols, None]] for character in characters],
            float,
        )
        indices = {symbol: index for index, symbol in enumerate(symbols)}
        texts_by_length = defaultdict(list)
        for text, key in keys.items():
            texts_by_length[len(key)].append(text)
        self._groups = [
            (texts, np.array([[indices.get(symbol, -1) for symbol in keys[text]] for text in texts]).T)
            for texts in texts_by_length.values()
        ]

    def rank_strings(self, network: Array) -> Ranking:
        """`network` is (slots, characters + 1) probabilities."""
        min_probability = DECODER.min_string_probability
        if self._context.candidates and self._context.alphabet == "letters":
            min_probability = DECODER.min_listed_name_probability
            network = network ** (1 / DECODER.name_temperature)
            network /= network.sum(1, keepdims=True)
        strings = self._search_strings(network)
        best = max(strings, key=strings.__getitem__)
        if self._context.candidates is not None:
            allowed = self._score_candidates(network)
            unlisted = [value for text, value in strings.items() if fold_text(text) not in self._keys]
            outside = self._get_unlisted_prior(len(best)) * max(unlisted, default=0)
            total = sum(allowed.values()) + outside
        elif self._context.length:
            allowed = {text: value for text, value in strings.items() if len(text) == self._context.length}
            inside = _compute_length_probabilities(network)[self._context.length :][:1].sum()
            outside = DECODER.wrong_length_prior * max(1 - inside, 0)
            total = inside + outside
        else:
            allowed = {text: value for text, value in strings.items() if text}
            outside = 0
            total = 1
        top = [
            (text, float(allowed[text] / total))
            for text in heapq.nlargest(TOP_COUNT, allowed, key=allowed.__getitem__)
            if allowed[text] > DECODER.min_suggestion_likelihood * strings[best]
        ]
        is_decisive = bool(top) and top[0][1] >= min_probability
        return Ranking(top, float(outside / total) if total else 1, is_decisive)

    def _get_unlisted_prior(self, length: int) -> float:
        if self._context.alphabet == "digits":
            return DECODER.unlisted_number_prior
        return max(DECODER.unlisted_name_prior, DECODER.unlisted_prior_per_letter ** max(length - 1, 0))

    def _search_strings(self, network: Array) -> dict[str, float]:
        """Return the likeliest strings and their probabilities, by prefix beam search."""
        columns = [*self._characters, ""]
        beam = {"": 1.0}
        for slot in network:
            branches = [(columns[index], float(slot[index])) for index in np.argsort(-slot)[:_BRANCH_COUNT]]
            extended: dict[str, float] = defaultdict(float)
            for prefix, prefix_probability in beam.items():
                for character, probability in branches:
                    extended[prefix + character] += prefix_probability * probability
            beam = dict(heapq.nlargest(DECODER.beam_width, extended.items(), key=lambda item: item[1]))
        return beam

    def _score_candidates(self, network: Array) -> dict[str, float]:
        """Return each candidate's probability, summed over all alignments by the forward algorithm."""
        symbol_probabilities = network[:, :EMPTY] @ self._folding
        scores: dict[str, float] = {}
        for texts, symbols in self._groups:
            if not len(network) // 6 <= len(symbols) <= len(network):  # The probability is negligible or 0.
                continue
            forward = np.zeros((len(symbols) + 1, len(texts)))
            forward[0] = 1
            for probabilities, empty_probability in zip(symbol_probabilities, network[:, EMPTY], strict=True):
                advanced = forward[:-1] * probabilities[symbols]
                forward *= empty_probability
                forward[1:] += advanced
            scores.update(zip(texts, forward[-1].tolist(), strict=True))
        return scores


def _compute_length_probabilities(network: Array) -> Array:
    """Return the probability of each string length, from 0 to the number of slots."""
    probabilities = np.ones(1)
    for empty_probability in network[:, EMPTY]:
        probabilities = np.convolve(probabilities, [empty_probability, 1 - empty_probability])
    return probabilities
