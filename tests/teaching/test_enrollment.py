"""The enrollment session's merge and rename policy, without a daemon."""

from types import SimpleNamespace

import pytest

from edge_islr.core.config import Config
from edge_islr.teaching.enrollment import EnrollmentSession
from edge_islr.teaching.errors import RequestRefused
from edge_islr.teaching.inventory import Inventory
from edge_islr.teaching.transaction import SignEnrollment


@pytest.fixture
def inventory(tmp_path):
    """`olá` is taught from two signers' recordings, and `sapo` is trained."""
    (tmp_path / "manifest.csv").write_text("path,label,signer\n1.npz,olá,Ana\n2.npz,olá,Bia\n", "utf-8")
    return Inventory(tmp_path, SimpleNamespace(all_labels=["sapo", "olá"], taught={"olá": None}), Config())


def submit_answers(questions, *answers):
    """Answer each question in order, and return the choices that each one offered."""
    choices = []
    for question, answer in zip(questions, answers, strict=True):
        choices.append(question.choices)
        question.answer = answer
    return choices


@pytest.mark.parametrize(
    ("label", "answer", "expected_choices", "expected_sign"),
    [
        ("OLÁ", "replace_own", ["add", "replace_own", "replace"], SignEnrollment("olá", replaces="own")),
        ("olá", "replace", ["add", "replace_own", "replace"], SignEnrollment("olá", replaces="all")),
        ("sapo", "add", ["add"], SignEnrollment("sapo")),
    ],
)
def test_a_known_label_offers_to_replace_only_existing_recordings(
    inventory, label, answer, expected_choices, expected_sign
):
    session = EnrollmentSession(inventory, "Ana")
    assert submit_answers(session.add_sign(label), answer) == [expected_choices]
    assert session.signs == [expected_sign]


def test_a_matching_label_is_renamed_only_if_it_is_taught_and_only_once(inventory):
    session = EnrollmentSession(inventory, "", [SignEnrollment(label) for label in "abcd"])
    questions = session.resolve_matches(["olá", "olá", "sapo", None])
    assert submit_answers(questions, "same_rename", "skip", "same_add") == [
        ["same_rename", "same_add", "keep_both", "skip"],
        ["keep_both", "skip"],
        ["same_add", "keep_both", "skip"],
    ]
    assert session.signs == [
        SignEnrollment("a", rename_from="olá"),
        SignEnrollment("sapo"),
        SignEnrollment("d"),
    ]


def test_videos_are_grouped_by_canonical_label_and_rejected_ones_are_listed(inventory):
    session = EnrollmentSession(inventory, "")
    videos = [
        ("1.mp4", "novo", "first clip"),
        ("2.mp4", "vazio", RequestRefused("video_no_sign")),
        ("3.mp4", "NOVO", "second clip"),
        ("4.mp4", "olá", "third clip"),
    ]
    assert submit_answers(session.add_videos(videos), "skip") == [["add", "replace", "skip"]]
    assert session.signs == [SignEnrollment("novo", ["first clip", "second clip"])]
    assert session.skipped_files == [{"file": "2.mp4", "code": "video_no_sign"}]


def test_a_respelling_of_a_known_signer_is_rejected(inventory):
    with pytest.raises(RequestRefused, match="signer_spelling"):
        EnrollmentSession(inventory, "ANA")
