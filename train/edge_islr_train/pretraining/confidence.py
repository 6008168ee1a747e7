"""Fits the encoder's confidence model, which every taught sign starts from.

Many vocabularies are enrolled from real and synthetic lexicons, with varying numbers of signs, exemplars and
signers. Each is queried with other recordings of its own signs, with other signs and with non-sign motion.
Some are then played streams, so that the fit also covers the spotter's windows and features.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from edge_islr.core.config import Config
from edge_islr.features.edge import WRIST_COLUMNS, convert_to_clip
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS, crop_to_stroke
from edge_islr.features.idle_hand import REST_ARM_POSE
from edge_islr.features.settings import LandmarkSequence
from edge_islr.model.builder import EMPTY_MODEL_INFO
from edge_islr.model.calibration import FEATURE_COLUMNS, FEATURE_NAMES, Calibration
from edge_islr.model.encoder import Encoder, set_encoder_info
from edge_islr.model.exemplars import Exemplar, ExemplarSet
from edge_islr.model.model_file import ModelFile
from edge_islr.model.window_lengths import choose_window_lengths
from edge_islr.recognition.classifier import Classifier
from edge_islr.recognition.confidence import ENCODER_FIT, Trial, fit_calibrations, weight_trials
from edge_islr.recognition.exemplar_index import ExemplarIndex
from edge_islr.recognition.scorer import TAUGHT, Query
from edge_islr.recognition.spotter import detect_signs
from edge_islr_train.augmentation.concatenation import concatenate_sequences
from edge_islr_train.pretraining.corpus import SignRecordings, synthesize_lexicon
from edge_islr_train.pretraining.negatives import build_corruptions, reverse_if_directed
from edge_islr_train.synthesis.sensor_simulation import simulate_gesture
from edge_islr_train.training.calibration import FITTING_BACKEND

EPISODE_COUNT = 400
VOCABULARY_SIZES = (1, 3, 5, 10, 10, 20, 20, 50, 100, 300)
SIGNER_COUNTS = (1, 1, 1, 1, 1, 2, 4, 7)
EXEMPLARS_PER_SIGNER = (1, 1, 3, 5)
POSITIVE_COUNT = 12  # per vocabulary
OTHER_SIGN_COUNT = 8
GESTURE_COUNT = 4
REVERSAL_COUNT = 3
VOCABULARIES_PER_STREAM = 10
SIGN_REST_PROBABILITY = 0.8
GESTURE_REST_PROBABILITY = 0.2
TIME_STRETCH_PROBABILITY = 0.15  # For each positive query.
WEIGHT_STD = 20.0  # of the Gaussian prior, which only keeps a small fit finite

Lexicon = Sequence[Sequence[Exemplar]]


@dataclass(frozen=True)
class Episode:
    vocabulary: dict[str, ExemplarSet]
    positives: list[tuple[str, LandmarkSequence]]
    other_signs: list[LandmarkSequence]


@dataclass
class TrialSet:
    positives: list[Trial]
    other_signs: list[Query]
    non_signs: list[Query]

    def fit_calibration(self) -> Calibration:
        trials = [
            *self.positives,
            *weight_trials(self.other_signs, ENCODER_FIT.other_sign_weight * len(self.positives)),
            *weight_trials(self.non_signs, ENCODER_FIT.non_sign_weight * len(self.positives)),
        ]
        basis = np.zeros((len(FEATURE_NAMES), 2, len(FEATURE_NAMES)))
        basis[:, TAUGHT] = WEIGHT_STD * np.eye(len(FEATURE_NAMES))
        basis = np.delete(basis, FEATURE_COLUMNS["constant"], axis=0)  # It equals `has_exemplars` here.
        return fit_calibrations(trials, np.zeros(basis.shape[1:]), basis, ENCODER_FIT)[TAUGHT]


def calibrate_encoder(
    content: bytes, real_lexicons: Sequence[Sequence[SignRecordings]], episode_count: int, rng: Generator
) -> bytes:
    """Return the encoder file `content` with a newly fitted calibration."""
    encoder = Encoder(Path("The new encoder"), content, FITTING_BACKEND)
    lexicons = [synthesize_lexicon(max(episode_count // 2, 10), rng), *real_lexicons]
    calibration = _fit_calibration(encoder, lexicons, episode_count, rng)
    return set_encoder_info(content, encoder.info.model_copy(update={"calibration": calibration}))


def _fit_calibration(
    encoder: Encoder, lexicons: Sequence[Sequence[SignRecordings]], episode_count: int, rng: Generator
) -> Calibration:
    """Signs with one recording serve as distractors in large vocabularies, and as other signs."""
    exemplar_lexicons = [list(map(_build_exemplars, lexicon)) for lexicon in lexicons]
    singles = [sign[0] for lexicon in exemplar_lexicons for sign in lexicon if len(sign) == 1]
    paired = [
        signs for lexicon in exemplar_lexicons if (signs := [sign for sign in lexicon if len(sign) > 1])
    ]
    episodes = [_sample_episode(paired[index % len(paired)], singles, rng) for index in range(episode_count)]
    trials = TrialSet([], [], [])
    for episode in tqdm(episodes, "matching clips", unit="vocabulary"):
        _add_clip_trials(trials, encoder, episode, rng)
    clip_calibration = trials.fit_calibration()
    for episode in tqdm(
        episodes[: episode_count // VOCABULARIES_PER_STREAM + 1], "playing streams", unit="vocabulary"
    ):
        _add_stream_trials(trials, _build_classifier(encoder, episode, clip_calibration), episode, rng)
    return trials.fit_calibration()


def _build_exemplars(recordings: SignRecordings) -> list[Exemplar]:
    """Where a data set names no signers, each recording counts as another signer's."""
    signers = sorted({signer for signer, _ in recordings})
    return [
        Exemplar.from_sequence(sequence, signers.index(signer) if len(signers) > 1 else index)
        for index, (signer, sequence) in enumerate(recordings)
    ]


def _sample_episode(lexicon: Lexicon, singles: Sequence[Exemplar], rng: Generator) -> Episode:
    signs = [lexicon[index] for index in rng.permutation(len(lexicon))]
    size = int(rng.choice(VOCABULARY_SIZES))
    paired_count = max(min(size, len(signs) * 3 // 4), 1)
    signer_count = int(rng.choice(SIGNER_COUNTS))
    exemplars_per_signer = int(rng.choice(EXEMPLARS_PER_SIGNER))
    vocabulary = {}
    held_out = []
    for index, sign in enumerate(signs[:paired_count]):
        query_signer, *signers = rng.permutation(sorted({exemplar.signer or 0 for exemplar in sign}))
        enrolled = [
            exemplar
            for signer in signers[:signer_count]
            for exemplar in [e for e in sign if e.signer == signer][:exemplars_per_signer]
        ]
        vocabulary[str(index)] = ExemplarSet(takes=tuple(enrolled))
        held_out.append([exemplar for exemplar in sign if exemplar.signer == query_signer])
    shuffled = [singles[index] for index in rng.permutation(len(singles))]
    distractors = shuffled[OTHER_SIGN_COUNT:][: size - paired_count]
    vocabulary |= {f"distractor {index}": ExemplarSet(takes=(e,)) for index, e in enumerate(distractors)}
    others = [*(sign[-1] for sign in signs[paired_count:][: OTHER_SIGN_COUNT // 2]), *shuffled]
    positives = [
        (str(index), _stretch_time(held_out[index][rng.integers(len(held_out[index]))].to_sequence(), rng))
        for index in rng.integers(paired_count, size=POSITIVE_COUNT)
    ]
    return Episode(vocabulary, positives, [exemplar.to_sequence() for exemplar in others[:OTHER_SIGN_COUNT]])


def _stretch_time(sequence: LandmarkSequence, rng: Generator) -> LandmarkSequence:
    """Randomly rescale timestamps: learners and people who repeat a sign are far slower, others faster."""
    factor = rng.uniform(0.5, 2.7) if rng.random() < TIME_STRETCH_PROBABILITY else 1
    return LandmarkSequence(sequence.landmarks, sequence.timestamps * factor)


def _add_clip_trials(trials: TrialSet, encoder: Encoder, episode: Episode, rng: Generator) -> None:
    index = ExemplarIndex(encoder, episode.vocabulary)

    def match_sequence(sequence: LandmarkSequence) -> Query:
        return Query(index.match_window(encoder.embed_window(sequence)))

    gestures = [simulate_gesture(rng) for _ in range(GESTURE_COUNT)]
    corruptions = build_corruptions(episode.positives[0][1], episode.positives[1][1], rng)
    # An exemplar's own reversal is the hardest case of two signs that differ only in direction.
    for sign in list(episode.vocabulary.values())[:REVERSAL_COUNT]:
        corruptions += reverse_if_directed(sign.takes[0].to_sequence())
    trials.positives += [Trial(match_sequence(sequence), label) for label, sequence in episode.positives]
    trials.other_signs += map(match_sequence, episode.other_signs)
    trials.non_signs += map(match_sequence, [*gestures, *corruptions])


def _build_classifier(encoder: Encoder, episode: Episode, calibration: Calibration) -> Classifier:
    window_lengths = choose_window_lengths(
        [sign.takes[0].to_sequence() for sign in episode.vocabulary.values()]
    )
    info = EMPTY_MODEL_INFO.model_copy(
        update={
            "taught": episode.vocabulary,
            "taught_calibration": calibration,
            "window_seconds": window_lengths,
        }
    )
    return Classifier(Config(backend=FITTING_BACKEND), ModelFile(Path(), Path(), "", info, encoder.content))


def _add_stream_trials(trials: TrialSet, classifier: Classifier, episode: Episode, rng: Generator) -> None:
    """Play a stream of the episode's signs, mostly with rests between them, and one of gestures with few."""
    signs = episode.positives[: POSITIVE_COUNT // 2]
    for label, query in _play_stream(classifier, signs, SIGN_REST_PROBABILITY, rng):
        if label:
            trials.positives.append(Trial(query, label))
        else:
            trials.non_signs.append(query)
    # Some fidgeting resembles a sign by chance. The unknown signs among the gestures stand for that.
    gestures = [*episode.other_signs, *(simulate_gesture(rng) for _ in range(GESTURE_COUNT))]
    parts = [(None, gestures[index]) for index in rng.permutation(len(gestures))]
    queries = [query for _, query in _play_stream(classifier, parts, GESTURE_REST_PROBABILITY, rng)]
    trials.non_signs += queries * VOCABULARIES_PER_STREAM


def _play_stream(
    classifier: Classifier,
    parts: Sequence[tuple[str | None, LandmarkSequence]],
    rest_probability: float,
    rng: Generator,
) -> Iterator[tuple[str | None, Query]]:
    """Yield each event's query, with the label of the part that holds the event's midpoint."""
    timeline: list[tuple[str | None, LandmarkSequence]] = [(None, _build_rest(parts[0][1]))]
    for label, sequence in parts:
        has_rest = rng.random() < rest_probability
        timeline += (
            [(label, sequence), (None, _build_rest(sequence))]
            if has_rest
            else [(label, crop_to_stroke(sequence))]
        )
    gaps_s = rng.uniform(0.2, 0.4, len(timeline) - 1).tolist()
    stream, starts = concatenate_sequences([sequence for _, sequence in timeline], gaps_s)
    for event in detect_signs(classifier, Config(), convert_to_clip(stream, ENCODER_FEATURE_SETTINGS)):
        if event.query:
            index = int(np.searchsorted(starts, (event.start + event.end) / 2, "right")) - 1
            yield timeline[max(index, 0)][0], event.query


def _build_rest(sequence: LandmarkSequence) -> LandmarkSequence:
    """Return a second of the body of `sequence`, with hanging arms."""
    landmarks = np.repeat(sequence.landmarks[-1:], 16, axis=0)
    landmarks[:, : WRIST_COLUMNS[0]] = np.nan
    landmarks[:, WRIST_COLUMNS] = REST_ARM_POSE[:, 0]
    return LandmarkSequence(landmarks, np.linspace(0, 1, len(landmarks)))
