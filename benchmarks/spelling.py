"""Measures spelling: isolated characters, names, numbers, false entries, echo latency and CPU time.

Every entry is spliced from real runs of isolated characters. Fluent fingerspelling is untested.
PARTS are any of characters, names, numbers, gestures, speed and avatar. The default is all of them.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from common import (
    CPU_CONFIG,
    SPLIT_NAMES,
    DevelopmentOption,
    NamesArgument,
    PathArgument,
    load_non_signing_clips,
    print_table,
    run_benchmark,
)
from edge_islr.avatar.figure import FRAME_SIZE
from edge_islr.avatar.spelling import generate_spelling_images
from edge_islr.core.clips import Clip
from edge_islr.core.skeleton import Array
from edge_islr.landmarks.tracker import create_tracker
from edge_islr.recognition.spelling.context import SpellingContext, fold_text
from edge_islr.recognition.spelling.model import DEFAULT_HANDSHAPE_MODEL_PATH, HandshapeModel
from edge_islr.recognition.spelling.speller import SpellingEvent, spell_clip
from spelled_entries import MOVING_LETTERS, SplicedEntry, load_runs, splice_entry

DEVELOPMENT_SOURCE = "a"  # It is also the only source with digits.
RATE_RANGE = (1, 2.5)  # Characters a second.
IRREGULAR_PERIOD_JITTER = 0.45  # The decoder models rhythm, so numbers are also measured with a poor one.
FRAME_RATES = (10, 15, 30, 60)
CANDIDATE_COUNT = 200
AVATAR_WORDS = ("LIBRAS", "BRASIL", "OLA", "VILA", "ANA", "2027")
# Common Brazilian first names. Many differ by one letter, such as Mario and Maria, or Luis and Luiz.
NAMES = """
Abel Adão Adriana Adriano Afonso Ágata Alan Alana Alberto Alessandra Alex Alexandre Alice Aline Álvaro Amanda
Amélia Ana Anderson André Andréia Andressa Ângela Ângelo Anita Antônia Antônio Aparecida Ariel Armando Arthur
Augusto Aurora Bárbara Beatriz Benedito Benício Bento Bernardo Bianca Breno Bruna Bruno Caetano Caio Camila
Carina Carla Carlos Carmen Carolina Cássia Cássio Catarina Cecília Célia Celso César Cícero Cíntia Clara
Clarice Cláudia Cláudio Cleide Conceição Cristiane Cristiano Cristina Daiane Dalva Daniel Daniela Danilo Davi
Débora Denis Denise Diana Diego Diogo Dora Douglas Edna Edson Eduarda Eduardo Elaine Eliane Elias Elisa Eloá
Elza Emanuel Emerson Emília Enzo Érica Ernesto Ester Eva Everton Fabiana Fabiano Fábio Fabrício Fátima Felipe
Fernanda Fernando Flávia Flávio Flora Francisca Francisco Frederico Gabriel Gabriela Gael Geraldo Gilberto
Gilmar Giovanna Gisele Glória Gonçalo Graça Guilherme Gustavo Heitor Helena Hélio Heloísa Henrique Hugo Iara
Igor Inácio Inês Ingrid Irene Isaac Isabel Isabella Isadora Ísis Ítalo Ivan Ivone Jaime Janaína Jaqueline
Jéssica Joana João Joaquim Joel Jonas Jorge José Josefa Júlia Juliana Juliano Júlio Karina Kátia Kauã Kelly
Kevin Laís Lara Larissa Laura Lauro Leandro Leila Leonardo Letícia Levi Lídia Lilian Lívia Lorena Lorenzo Luan
Luana Lucas Lúcia Luciana Luciano Lúcio Luís Luiz Luíza Luzia Madalena Maitê Manoel Manuela Marcela Marcelo
Márcia Márcio Marcos Margarida Maria Mariana Marília Marina Mário Marisa Marlene Marta Mateus Maurício Mauro
Melissa Michele Miguel Milena Milton Miriam Moisés Mônica Murilo Nádia Nair Natália Nelson Neusa Nicolas
Nicole Nilton Noemi Norma Odete Olga Olívia Orlando Oscar Osvaldo Otávio Otto Pablo Paloma Patrícia Paula
Paulo Pedro Pietro Priscila Quitéria Rafael Rafaela Raimundo Raquel Raul Rebeca Regina Reinaldo Renan Renata
Renato Ricardo Rita Roberta Roberto Robson Rodrigo Rogério Ronaldo Rosa Rosana Rubens Rute Sabrina Samuel
Sandra Sandro Sara Sebastião Selma Sérgio Severino Sílvia Sílvio Simone Sofia Solange Sônia Sueli Suzana Tadeu
Talita Tânia Tatiana Teresa Thaís Theo Tiago Tomás Ulisses Valdir Valentina Valéria Vanessa Vânia Vera
Verônica Vicente Vilma Vinícius Vítor Vitória Viviane Wagner Walter Wanda Wesley William Wilson Xavier Yara
Yasmin Yuri Zélia Zilda
""".split()  # noqa: SIM905

Runs = dict[str, list[Array]]


@dataclass(frozen=True)
class Experiment:
    data: Path
    model: HandshapeModel
    runs: dict[str, Runs]
    entry_count: int
    splits: Sequence[bool]

    def iter_sources(self) -> Iterator[tuple[str, Runs]]:
        for source, runs in self.runs.items():
            if (source == DEVELOPMENT_SOURCE) in self.splits:
                yield f"{source} ({SPLIT_NAMES[source == DEVELOPMENT_SOURCE]})", runs

    def read_texts(self, context: SpellingContext, clip: Clip) -> list[str]:
        return [event.text for event in spell_clip(self.model, context, clip) if event.topic == "text"]


def splice_varied_entry(runs: Runs, text: str, rng: np.random.Generator, **options: float) -> SplicedEntry:
    rate = rng.uniform(*RATE_RANGE)
    return splice_entry(
        runs, text, rng, rate=rate, fps=rng.choice(FRAME_RATES), is_left=rng.random() < 0.5, **options
    )


def to_spelled_text(name: str) -> str:
    return "".join(letter if letter == "Ç" else fold_text(letter) for letter in name.upper())


def sample_names(names: Sequence[str], runs: Runs, count: int, rng: np.random.Generator) -> list[str]:
    """Return `count` of the `names` whose letters `runs` has."""
    available = [name for name in names if runs.keys() >= set(to_spelled_text(name))]
    return np.resize(rng.permutation(available), count).tolist()


def split_names() -> tuple[list[str], list[str]]:
    """Return the candidates, and the names outside the list."""
    names = np.random.default_rng(0).permutation(NAMES).tolist()
    return names[:CANDIDATE_COUNT], names[CANDIDATE_COUNT:]


def join_best_strings(events: Sequence[SpellingEvent]) -> str:
    """Return the best string of each entry, whether or not it was accepted."""
    return "".join(event.top[0][0] for event in events if event.top)


def compute_edit_distance(first: str, second: str) -> int:
    distances = list(range(len(second) + 1))
    for row, character in enumerate(first, 1):
        previous = distances
        distances = [row]
        for column, other in enumerate(second):
            substitution = previous[column] + (character != other)
            distances.append(min(substitution, previous[column + 1] + 1, distances[-1] + 1))
    return distances[-1]


def format_rate(outcomes: Sequence[bool]) -> str:
    return f"{np.mean(outcomes):.1%} ({sum(outcomes)}/{len(outcomes)})" if outcomes else "-"


def print_with_total(header: Sequence[str], rows: dict[str, list[list[bool]]]) -> None:
    """Print the rate of each column's outcomes by source, and pooled over the held-out sources."""
    held_out = [columns for source, columns in rows.items() if SPLIT_NAMES[False] in source]
    if held_out:
        rows["all held out"] = [[x for part in parts for x in part] for parts in zip(*held_out, strict=True)]
    print_table(
        ["Source", *header], [[source, *map(format_rate, columns)] for source, columns in rows.items()]
    )


def measure_characters(experiment: Experiment) -> None:
    """A run is right if the decoder's best string is exactly its character."""
    rows = {}
    errors: Counter[str] = Counter()
    for source, runs in experiment.iter_sources():
        rng = np.random.default_rng(1)
        rows[source] = columns = [[], [], [], []]
        for character, character_runs in runs.items():
            context = SpellingContext("digits" if character.isdigit() else "letters")
            for run in character_runs:
                clip = splice_entry({character: [run]}, character, rng, rate=1).clip
                best = join_best_strings(spell_clip(experiment.model, context, clip))
                columns[2 if character.isdigit() else character in MOVING_LETTERS].append(best == character)
                if best != character:
                    errors[f"{source[0]}:{character}>{best}"] += 1
        # O has the handshape of 0, so it tests that digit's logit bias on people who recorded no digits.
        for run in runs.get("O", []):
            clip = splice_entry({"0": [run]}, "0", np.random.default_rng(1), rate=1).clip
            columns[3].append(experiment.read_texts(SpellingContext("digits"), clip) == ["0"])
    print_with_total(["Static letters", "Moving letters", "Digits", "O accepted as 0"], rows)
    print("Errors:", *(f"{error}×{count}" for error, count in errors.items()), end="\n\n")


def measure_names(experiment: Experiment) -> None:
    candidates, outside_names = split_names()
    context = SpellingContext("letters", candidates)
    rows = {}
    for source, runs in experiment.iter_sources():
        rng = np.random.default_rng(2)
        rows[source] = right, wrong, forced, character_errors, free_right, free_wrong = [[] for _ in range(6)]
        for name in sample_names(candidates, runs, experiment.entry_count, rng):
            spelled = to_spelled_text(name)
            clip = splice_varied_entry(runs, spelled, rng).clip
            texts = experiment.read_texts(context, clip)
            right.append(texts == [name])
            wrong.append(bool(texts) and texts != [name])
            events = spell_clip(experiment.model, SpellingContext("letters"), clip)
            error_count = compute_edit_distance(spelled, join_best_strings(events))
            character_errors += [index < error_count for index in range(len(spelled))]
            texts = [event.text for event in events if event.topic == "text"]
            free_right.append(texts == [spelled])
            free_wrong.append(bool(texts) and texts != [spelled])
        for name in sample_names(outside_names, runs, experiment.entry_count, rng):
            clip = splice_varied_entry(runs, to_spelled_text(name), rng).clip
            forced.append(bool(experiment.read_texts(context, clip)))
    header = ["Listed: right", "wrong", "Unlisted: text", "No list: character errors", "right", "wrong"]
    print_with_total(header, rows)


def measure_numbers(experiment: Experiment) -> None:
    runs = experiment.runs[DEVELOPMENT_SOURCE]
    rng = np.random.default_rng(3)
    outcomes: dict[tuple[int | None, str], list[tuple[bool, bool]]] = {}
    for is_irregular in [False] * 3 * experiment.entry_count + [True] * 2 * experiment.entry_count:
        digits = rng.integers(10, size=4)
        if rng.random() < 0.3:
            index = rng.integers(3)
            digits[index + 1] = digits[index]
        number = "".join(map(str, digits))
        options = {"period_jitter": IRREGULAR_PERIOD_JITTER} if is_irregular else {}
        clip = splice_varied_entry(runs, number, rng, **options).clip
        groups = ["all", "with a double"] if (np.diff(digits) == 0).any() else ["all"]
        for length in [None] if is_irregular else [None, 4]:
            texts = experiment.read_texts(SpellingContext("digits", length=length), clip)
            for group in ["irregular rhythm"] if is_irregular else groups:
                outcome = (texts == [number], bool(texts) and texts != [number])
                outcomes.setdefault((length, group), []).append(outcome)
    print_table(
        ["Four digits (development)", "Length", "Right", "Wrong"],
        [
            [group, length, *map(format_rate, zip(*pairs, strict=True))]
            for (length, group), pairs in outcomes.items()
        ],
    )


def measure_gestures(experiment: Experiment) -> None:
    contexts = {
        "letters": SpellingContext("letters"),
        "200 names": SpellingContext("letters", split_names()[0]),
        "digits": SpellingContext("digits"),
        "4 digits": SpellingContext("digits", length=4),
    }
    rows = []
    for development in experiment.splits:
        groups = load_non_signing_clips(experiment.data, development=development).values()
        clips = [clip for group in groups for clip in group]
        minutes = sum(clip.t[-1] - clip.t[0] for clip in clips) / 60
        counts = [sum(len(experiment.read_texts(c, clip)) for clip in clips) for c in contexts.values()]
        rows.append(
            [SPLIT_NAMES[development], f"{minutes:.1f}", *(f"{n / minutes:.2f} ({n})" for n in counts)]
        )
    print_table(["`text` a minute, not signing", "Minutes", *contexts], rows)


def measure_speed(experiment: Experiment) -> None:
    """The echo's delay is from the start of a static letter's hold to the first event that ends with it."""
    rng = np.random.default_rng(4)
    pairs = [f"{first} {second}" for first in NAMES for second in NAMES]
    candidates = rng.choice(pairs, 5000, replace=False).tolist()
    context = SpellingContext("letters", candidates)
    rows = []
    for fps in FRAME_RATES:
        delays_s = []
        cpu_s = 0.0
        stream_s = 0.0
        letter_count = 0
        for _, runs in experiment.iter_sources():
            names = sample_names(candidates, runs, 4, rng)
            texts = [to_spelled_text(name) for name in names]
            entries = [
                splice_entry(runs, text, rng, rate=rng.uniform(*RATE_RANGE), fps=fps) for text in texts
            ]
            offsets_s = np.cumsum([0, *(entry.clip.t[-1] + 1 / fps for entry in entries)])
            t = np.concatenate([entry.clip.t + offsets_s[index] for index, entry in enumerate(entries)])
            clip = Clip(np.concatenate([entry.clip.xy for entry in entries]), t, entries[0].clip.size)
            start_s = time.process_time()
            events = spell_clip(experiment.model, context, clip)
            cpu_s += time.process_time() - start_s
            stream_s += t[-1]
            for text, entry, offset_s in zip(texts, entries, offsets_s, strict=False):
                letter_count += sum(letter not in MOVING_LETTERS for letter in text)
                delays_s += list_echo_delays(events, text, np.array(entry.character_starts) + offset_s)
        percentiles = (f"{1000 * value:.0f} ms" for value in np.percentile(delays_s, [50, 95]))
        in_time = format_rate([delay_s <= 0.3 for delay_s in delays_s])
        rows.append(
            [fps, f"{len(delays_s)}/{letter_count}", *percentiles, in_time, f"{cpu_s / stream_s:.1%}"]
        )
    print_table(["fps", "Echoed", "Median", "95th percentile", "Within 300 ms", "CPU, 5,000 names"], rows)


def list_echo_delays(events: Sequence[SpellingEvent], text: str, starts: Array) -> list[float]:
    """Return the delay of each static letter that is echoed correctly within a second."""
    delays_s = []
    for index, (letter, start) in enumerate(zip(text, starts, strict=True)):
        suffix = letter * 2 if index and text[index - 1] == letter else letter
        echoes = (e.at - start for e in events if e.topic == "spelling" and e.text.endswith(suffix))
        if letter not in MOVING_LETTERS:
            delays_s += [max(delay_s, 0) for delay_s in echoes if -0.2 < delay_s < 1][:1]
    return delays_s


def measure_avatar(experiment: Experiment) -> None:
    """The rendered avatar goes through the tracker."""
    tracker = create_tracker(CPU_CONFIG, face=False)
    rows = []
    for word in AVATAR_WORDS:
        tracker.reset()
        frames = [(t, tracker.track_frame(image, t)) for t, image in generate_spelling_images(word)]
        clip = Clip(np.array([xy for _, xy in frames]), np.array([t for t, _ in frames]), FRAME_SIZE)
        events = spell_clip(
            experiment.model, SpellingContext("digits" if word.isdigit() else "letters"), clip
        )
        results = [
            f"{e.topic} {join_best_strings([e])} {e.confidence:.2f}" for e in events if e.topic != "spelling"
        ]
        rows.append([word, ", ".join(results)])
    print_table(["The avatar spells", "Result"], rows)


PARTS = {
    "characters": measure_characters,
    "names": measure_names,
    "numbers": measure_numbers,
    "gestures": measure_gestures,
    "speed": measure_speed,
    "avatar": measure_avatar,
}


def main(
    data: PathArgument,
    parts: NamesArgument = None,
    development: DevelopmentOption = False,
    model_path: Annotated[Path, typer.Option("--model")] = DEFAULT_HANDSHAPE_MODEL_PATH,
    entry_count: Annotated[int, typer.Option("--entries", help="Names for each person.")] = 100,
) -> None:
    splits = [True] if development else [True, False]
    experiment = Experiment(data, HandshapeModel(model_path), load_runs(data), entry_count, splits)
    print("Entries are spliced from isolated characters. Fluent fingerspelling is untested.\n")
    for part in parts or PARTS:
        PARTS[part](experiment)


if __name__ == "__main__":
    run_benchmark(main)
