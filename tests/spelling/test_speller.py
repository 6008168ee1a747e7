"""The Speller on spliced entries, with the shipped model."""

from dataclasses import replace

import numpy as np
import pytest

from edge_islr.avatar.figure import FRAME_SIZE
from edge_islr.avatar.spelling import build_spelling_trajectory, generate_spelling_images
from edge_islr.core.clips import Clip
from edge_islr.core.config import Config
from edge_islr.core.skeleton import LEFT_HAND, RIGHT_HAND
from edge_islr.landmarks.tracker import create_tracker
from edge_islr.recognition.spelling.context import SpellingContext
from edge_islr.recognition.spelling.model import DEFAULT_HANDSHAPE_MODEL_PATH, HandshapeModel
from edge_islr.recognition.spelling.speller import Speller, spell_clip
from edge_islr.utils.errors import BadInput
from spelled_entries import build_avatar_runs, build_clip, load_runs, splice_entry

LETTERS = SpellingContext("letters")
DIGITS = SpellingContext("digits")


@pytest.fixture(scope="module")
def handshape_model():
    return HandshapeModel()


def splice_text(text, **options):
    return splice_entry(build_avatar_runs(), text, np.random.default_rng(0), **options)


def list_results(events):
    return [(event.topic, event.text) for event in events if event.topic != "spelling"]


def push_clip(speller, clip):
    return [event for t, xy in zip(clip.t, clip.xy, strict=True) for event in speller.push(t, xy, clip.size)]


def test_the_shipped_model_is_small_and_has_both_alphabets(handshape_model):
    assert DEFAULT_HANDSHAPE_MODEL_PATH.stat().st_size < 1_000_000
    assert handshape_model.get_alphabet("letters").characters == "ABCÇDEFGHIJKLMNOPQRSTUVWXYZ"
    assert handshape_model.get_alphabet("digits").characters == "0123456789"


@pytest.mark.parametrize(("fps", "is_left"), [(10, False), (15, True), (30, False), (60, True)])
@pytest.mark.parametrize("double", ["slide", "bounce"])
def test_doubles_are_read_at_any_frame_rate_with_either_hand(handshape_model, fps, is_left, double):
    clip = splice_text("2200", fps=fps, is_left=is_left, double=double).clip
    assert list_results(spell_clip(handshape_model, DIGITS, clip)) == [("text", "2200")]


@pytest.mark.parametrize("text", ["ABCD", "EFGH", "IKJL", "MNOP", "QRST", "UVWX", "YZAÇ", "01234", "56789"])
def test_every_character_of_the_avatar_is_read(handshape_model, text):
    trajectory = build_spelling_trajectory(text)
    t = np.arange(0, trajectory.total_seconds, 1 / 20)
    clip = build_clip(t, np.array([trajectory.sample_hands(time_s)[1] for time_s in t]))
    events = spell_clip(handshape_model, DIGITS if text.isdigit() else LETTERS, clip)
    assert events[-1].top[0][0] == text


def test_each_character_is_echoed_within_300_ms_and_the_fields_are_as_published(handshape_model):
    entry = splice_text("BOLA")
    *echoes, result = spell_clip(handshape_model, LETTERS, entry.clip)
    for count, start in enumerate(entry.character_starts, 1):
        assert next(event.at for event in echoes if event.text == "BOLA"[:count]) - start < 0.3
    assert echoes[0].to_fields().keys() == {"text", "start", "end", "at"}
    assert result.to_fields().keys() == {"text", "confidence", "top", "start", "end", "at"}
    assert result.start == pytest.approx(entry.character_starts[0], abs=0.2)


def test_a_long_hold_is_one_character(handshape_model):
    assert list_results(spell_clip(handshape_model, DIGITS, splice_text("25", rate=0.3).clip)) == [
        ("text", "25")
    ]


@pytest.mark.parametrize("pause_s", [0.5, 2])
def test_a_pause_between_two_pairs_of_digits_adds_no_character(handshape_model, pause_s):
    entry = splice_text("2580", rate=2)
    frame_count = len(entry.clip.t)
    paused_index = np.searchsorted(entry.clip.t, entry.character_starts[1] + 0.1)
    indices = np.sort(np.r_[np.arange(frame_count), np.full(round(30 * pause_s), paused_index)])
    clip = replace(entry.clip, xy=entry.clip.xy[indices], t=np.arange(len(indices)) / 30)
    assert list_results(spell_clip(handshape_model, DIGITS, clip)) == [("text", "2580")]


def test_a_handshape_between_two_letters_is_unknown_and_both_are_suggested(handshape_model):
    runs = build_avatar_runs()
    runs["U"] = [(runs["U"][0] + runs["R"][0]) / 2]
    result = spell_clip(handshape_model, LETTERS, splice_entry(runs, "LUA", np.random.default_rng(0)).clip)[
        -1
    ]
    assert (result.topic, result.reason) == ("unknown", "ambiguous")
    assert {"LUA", "LRA"} <= set(result.suggestions)


def test_an_entry_that_ends_with_an_unreadable_handshape_is_unknown(handshape_model):
    runs = build_avatar_runs()
    runs["B"] = [-runs["4"][0]]  # The digit, upside down, is no letter.
    result = spell_clip(handshape_model, LETTERS, splice_entry(runs, "LUB", np.random.default_rng(0)).clip)[
        -1
    ]
    assert (result.topic, result.suggestions[0]) == ("unknown", "LU")


def test_a_candidate_is_returned_as_listed_and_appears_in_no_repr(handshape_model):
    context = SpellingContext("letters", ["Ana Lúcia", "Ana Luísa", "Bruno"])
    events = spell_clip(handshape_model, context, splice_text("ANALUCIA").clip)
    assert list_results(events) == [("text", "Ana Lúcia")]
    assert "ANA" not in repr(events).upper()


@pytest.mark.parametrize("text", ["MARIO", "MARI", "MARIAS"])
def test_a_name_outside_the_list_is_not_forced_onto_it(handshape_model, text):
    context = SpellingContext("letters", ["Maria", "Bruno"])
    result = spell_clip(handshape_model, context, splice_text(text).clip)[-1]
    assert (result.topic, result.reason) == ("unknown", "not_expected")
    assert "Bruno" not in str(result.to_fields())


def test_candidates_that_are_spelled_alike_are_both_suggested(handshape_model):
    context = SpellingContext("letters", ["Inês", "Ines", "Bruno"])
    result = spell_clip(handshape_model, context, splice_text("INES").clip)[-1]
    assert (result.topic, result.reason, sorted(result.suggestions)) == (
        "unknown",
        "ambiguous",
        ["Ines", "Inês"],
    )


@pytest.mark.parametrize(("text", "topic"), [("250", "unknown"), ("2508", "text"), ("25083", "unknown")])
def test_only_an_entry_of_the_expected_length_is_accepted(handshape_model, text, topic):
    events = spell_clip(handshape_model, SpellingContext("digits", length=4), splice_text(text).clip)
    assert [result_topic for result_topic, _ in list_results(events)] == [topic]


@pytest.mark.parametrize("index", [0, 1, 2, 3])
def test_an_entry_with_an_untracked_character_is_unknown(handshape_model, index):
    entry = splice_text("2580")
    start = entry.character_starts[index]
    entry.clip.xy[(entry.clip.t > start - 0.15) & (entry.clip.t < start + 0.55), RIGHT_HAND] = np.nan
    events = spell_clip(handshape_model, DIGITS, entry.clip)
    assert list_results(events) == [("unknown", "")]
    assert events[-1].suggestions


def test_both_parts_of_an_interrupted_entry_are_unknown(handshape_model):
    entry = splice_text("2580")
    speller = Speller(handshape_model, DIGITS)
    split_s = entry.character_starts[2]
    first = push_clip(speller, entry.clip.slice_time(None, split_s - 0.1)) + speller.finish_stream()
    second = push_clip(speller, entry.clip.slice_time(split_s, None))
    assert [(event.reason, event.suggestions[0]) for event in (first[-1], second[-1])] == [
        ("hands_lost", "25"),
        ("hands_lost", "80"),
    ]


def test_a_reset_drops_the_entry_and_the_next_one_is_read(handshape_model):
    speller = Speller(handshape_model, DIGITS)
    push_clip(speller, splice_text("99").clip.slice_time(None, 1.5))
    assert speller.is_spelling
    speller.reset()
    assert list_results(push_clip(speller, splice_text("25").clip)) == [("text", "25")]


def test_lowering_the_hand_separates_entries_and_spellers_share_a_model(handshape_model):
    clip = splice_text("20").clip
    clip = replace(clip, xy=np.concatenate([clip.xy] * 2), t=np.r_[clip.t, clip.t + clip.t[-1] + 0.03])
    spellers = [
        Speller(handshape_model, DIGITS),
        Speller(handshape_model, SpellingContext("digits", ["2-0"])),
    ]
    events = [
        event
        for t, xy in zip(clip.t, clip.xy, strict=True)
        for speller in spellers
        for event in speller.push(t, xy, clip.size)
    ]
    assert list_results(events) == [("text", "20"), ("text", "2-0")] * 2


def test_the_hand_is_followed_when_the_tracker_swaps_its_side(handshape_model):
    clip = splice_text("258").clip
    clip.xy[::3, LEFT_HAND] = clip.xy[::3, RIGHT_HAND]
    clip.xy[::3, RIGHT_HAND] = np.nan
    assert list_results(spell_clip(handshape_model, DIGITS, clip)) == [("text", "258")]


def test_a_file_that_is_no_handshape_model_is_rejected(model):
    with pytest.raises(BadInput, match="not a handshape model"):
        HandshapeModel(model)


def test_the_avatar_rejects_text_outside_its_alphabet():
    assert [span[0] for span in build_spelling_trajectory("Maçã 2").character_spans] == list("MAÇA2")
    with pytest.raises(BadInput, match="cannot spell"):
        build_spelling_trajectory("Жа")


@pytest.mark.slow
def test_real_runs_are_read_among_candidates(handshape_model, data_directory):
    names = ["Bruno", "Diego", "Sandra", "Vera", "Carlos", "Débora"]
    context = SpellingContext("letters", names)
    rng = np.random.default_rng(0)
    runs = load_runs(data_directory)["c"]
    clips = [splice_entry(runs, name.upper().replace("É", "E"), rng).clip for name in names]
    assert [spell_clip(handshape_model, context, clip)[-1].text for clip in clips] == names


@pytest.mark.slow
def test_real_runs_of_digits_are_mostly_read_correctly(handshape_model, data_directory):
    rng = np.random.default_rng(0)
    runs = load_runs(data_directory)["a"]
    numbers = ["2200", "4096", "1690", "8583", "4404", "9135", "6021", "3381"]
    texts = [
        spell_clip(handshape_model, DIGITS, splice_entry(runs, number, rng).clip)[-1].text
        for number in numbers
    ]
    assert sum(text == number for text, number in zip(texts, numbers, strict=True)) >= 6
    assert sum(text not in (number, "") for text, number in zip(texts, numbers, strict=True)) <= 1


@pytest.mark.slow
def test_the_tracker_reads_the_rendered_avatar(handshape_model):
    tracker = create_tracker(Config(backend="cpu"), face=False)
    frames = [(t, tracker.track_frame(image, t)) for t, image in generate_spelling_images("LIBRAS", fps=15)]
    clip = Clip(np.array([xy for _, xy in frames]), np.array([t for t, _ in frames]), FRAME_SIZE)
    assert spell_clip(handshape_model, LETTERS, clip)[-1].top[0][0] == "LIBRAS"
    context = SpellingContext("letters", ["Libras", "Libra", "Letras"])
    assert list_results(spell_clip(handshape_model, context, clip)) == [("text", "Libras")]
