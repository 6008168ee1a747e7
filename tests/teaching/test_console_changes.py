"""The console's transactions keep its data set and its model consistent, at every crash point."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from edge_islr.core.clips import save_clip
from edge_islr.core.config import Config
from edge_islr.datasets.writer import DatasetWriter
from edge_islr.model.editing import remove_labels
from edge_islr.model.exemplars import get_exemplar_id
from edge_islr.model.model_file import read_model
from edge_islr.teaching.enrollment import EnrollmentSession
from edge_islr.teaching.errors import RequestRefused
from edge_islr.teaching.inventory import Inventory
from edge_islr.teaching.transaction import ModelTransaction, SignEnrollment, apply_change, recover_transaction
from edge_islr.teaching.validation import validate_video_clip
from synthetic import make_sign_clip

pytestmark = pytest.mark.slow


def make_config(dataset_directory):
    return Config(web={"console": True, "teach": dataset_directory})


def run_change(dataset_directory, method, reload=lambda: None, **arguments):
    return apply_change(make_config(dataset_directory), partial(method, **arguments), reload)


def make_enrollment(label, gesture, seeds, **choices):
    return SignEnrollment(label, [make_sign_clip(gesture, seed).strip_face() for seed in seeds], **choices)


def concatenate_signs(gestures, **options):
    """Return one recording that shows each of `gestures`, with rests between them."""
    clips = [make_sign_clip(gesture, 99, **options) for gesture in gestures]
    xy = np.concatenate([clip.xy for clip in clips])
    xy += np.random.default_rng(0).normal(0, 0.001, xy.shape)
    return replace(clips[0], xy=xy, t=np.arange(len(xy)) * clips[0].t[1]).strip_face()


def get_signers_by_label(dataset_directory):
    """Return each taught sign's signers, after asserting that its exemplars match the data set's rows."""
    config = make_config(dataset_directory)
    inventory = Inventory(dataset_directory, read_model(config.served_model).info, config)
    entries = {label: list(inventory.list_entries(label).values()) for label in inventory.labels}
    assert all(entry.is_taught and entry.rows for group in entries.values() for entry in group)
    return {label: [entry.signer for entry in group] for label, group in entries.items() if group}


@pytest.fixture(scope="module")
def taught_dataset(tmp_path_factory):
    """A model with only taught signs, which is small, and its data set."""
    dataset_directory = tmp_path_factory.mktemp("original")
    signs = [make_enrollment("olá", "olá", [1, 2]), make_enrollment("sim", "sim", [3])]
    run_change(dataset_directory, ModelTransaction.teach_signs, signs=signs, signer="Ana")
    model = read_model(dataset_directory / "model.onnx")
    model.path.write_bytes(remove_labels(model, model.info.labels))
    return dataset_directory


@pytest.fixture
def dataset_directory(taught_dataset, tmp_path):
    return shutil.copytree(taught_dataset, tmp_path / "dataset")


def test_a_crash_at_any_step_commits_or_rolls_back_the_whole_change(dataset_directory, tmp_path, monkeypatch):
    snapshots = []
    rename = Path.replace

    def copy_before_rename(path, target):
        snapshots.append(shutil.copytree(dataset_directory, tmp_path / str(len(snapshots))))
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_before_rename)
        signs = [make_enrollment("oi", "olá", [4], replaces="own", rename_from="olá")]
        run_change(dataset_directory, ModelTransaction.teach_signs, signs=signs, signer="Ana")
    before = {"olá": ["Ana", "Ana"], "sim": ["Ana"]}
    after = {"oi": ["Ana"], "sim": ["Ana"]}
    for snapshot in snapshots:
        recover_transaction(make_config(snapshot))
    outcomes = list(map(get_signers_by_label, snapshots))
    commit_index = outcomes.index(after)
    assert commit_index > 5 and outcomes == [before] * commit_index + [after] * (
        len(snapshots) - commit_index
    )
    for snapshot in snapshots:
        assert set(snapshot.glob("[!.]*/*.npz")) == {
            sample.path for sample in DatasetWriter(snapshot).samples
        }
    run_change(snapshots[commit_index], ModelTransaction.undo_change)
    assert get_signers_by_label(snapshots[commit_index]) == before


def test_a_spreadsheet_manifest_keeps_its_format_and_its_test_split(dataset_directory):
    save_clip(make_sign_clip("sim", 9), dataset_directory / "held-out.npz")
    lines = [
        "\ufeffOur signs",
        "Path;Label;Signer;Split;Note",
        'ana/olá-01.npz;olá;Ana;train;"one; two"',
        "ana/olá-02.npz;olá;Ana;train;-3",
        "ana/sim-01.npz;sim;Ana;train;",
        "held-out.npz;sim;Bia;test;",
        "",
    ]
    text = "\r\n".join(lines).encode()
    (dataset_directory / "manifest.csv").write_bytes(text)
    run_change(dataset_directory, ModelTransaction.rename_sign, label="olá", name="+1", join=False)
    assert (dataset_directory / "manifest.csv").read_bytes() == text.replace(";olá;".encode(), b";'+1;")
    run_change(dataset_directory, ModelTransaction.remove_sign, label="sim")
    assert [sample.label for sample in DatasetWriter(dataset_directory).samples] == ["+1", "+1", "sim"]
    assert (dataset_directory / "held-out.npz").exists() and not (
        dataset_directory / "ana/sim-01.npz"
    ).exists()


def test_rows_appended_during_a_change_are_kept_and_can_be_taught(dataset_directory):
    def append_manifest_row():
        with (dataset_directory / "manifest.csv").open("a", encoding="utf-8") as manifest:
            manifest.write("new.npz,maçã,Bia\n")

    save_clip(make_sign_clip("maçã", 9), dataset_directory / "new.npz")
    run_change(dataset_directory, ModelTransaction.remove_sign, append_manifest_row, label="sim")
    with pytest.raises(RequestRefused, match="nothing_to_undo"):
        run_change(dataset_directory, ModelTransaction.undo_change)
    assert run_change(dataset_directory, ModelTransaction.teach_dataset)["labels"] == ["maçã"]
    assert get_signers_by_label(dataset_directory) == {"olá": ["Ana", "Ana"], "maçã": ["Bia"]}


def test_signs_are_merged_only_with_join_and_the_last_sign_can_be_replaced(dataset_directory):
    with pytest.raises(RequestRefused, match="name_taken"):
        run_change(dataset_directory, ModelTransaction.rename_sign, label="sim", name=" OLÁ", join=False)
    run_change(dataset_directory, ModelTransaction.rename_sign, label="sim", name=" OLÁ", join=True)
    assert get_signers_by_label(dataset_directory) == {"olá": ["Ana"] * 3}
    with pytest.raises(RequestRefused, match="with no sign"):
        run_change(dataset_directory, ModelTransaction.remove_sign, label="olá")
    run_change(
        dataset_directory,
        ModelTransaction.teach_signs,
        signs=[make_enrollment("olá", "olá", [5], replaces="all")],
        signer="Bia",
    )
    with pytest.raises(RequestRefused, match="nothing_new"):
        run_change(
            dataset_directory,
            ModelTransaction.teach_signs,
            signs=[make_enrollment("olá", "olá", [5])],
            signer="Bia",
        )
    run_change(
        dataset_directory,
        ModelTransaction.teach_signs,
        signs=[make_enrollment("olá", "olá", [6])],
        signer="Ana",
    )
    run_change(
        dataset_directory,
        ModelTransaction.teach_signs,
        signs=[make_enrollment("olá", "olá", [7, 8], replaces="own")],
        signer="Bia",
    )
    assert get_signers_by_label(dataset_directory) == {"olá": ["Ana", "Bia", "Bia"]}
    assert len(list(dataset_directory.glob("[!.]*/*.npz"))) == 3


def test_deleting_a_recording_keeps_another_label_of_the_same_clip(dataset_directory):
    with (dataset_directory / "manifest.csv").open("a", encoding="utf-8") as manifest:
        manifest.write("ana/sim-01.npz,yes,Ana\n")
    run_change(dataset_directory, ModelTransaction.teach_dataset)
    (exemplar,) = read_model(dataset_directory / "model.onnx").info.taught["yes"].takes
    entry_id = get_exemplar_id(exemplar)
    run_change(dataset_directory, ModelTransaction.delete_recording, label="yes", entry_id=entry_id)
    assert get_signers_by_label(dataset_directory) == {"olá": ["Ana", "Ana"], "sim": ["Ana"]}


def test_a_sign_that_is_recorded_again_and_declared_the_same_as_another_loses_its_label(dataset_directory):
    config = make_config(dataset_directory)
    session = EnrollmentSession(
        Inventory(dataset_directory, read_model(config.served_model).info, config), "Bia"
    )
    for question in session.add_sign("olá", [make_sign_clip("sim", 5).strip_face()]):
        question.answer = "replace"
    for question in session.resolve_matches(["sim"]):
        question.answer = "same_add"
    run_change(dataset_directory, ModelTransaction.teach_signs, signs=session.signs, signer="Bia")
    assert get_signers_by_label(dataset_directory) == {"sim": ["Ana", "Bia"]}


def test_each_occurrence_in_a_video_becomes_a_recording_and_a_second_form_is_kept(dataset_directory):
    run_change(dataset_directory, ModelTransaction.remove_sign, label="sim")
    signs = [SignEnrollment("maçã", [concatenate_signs(["maçã", "maçã", "sim"])])]
    result = run_change(dataset_directory, ModelTransaction.teach_signs, signs=signs, signer="Bia")
    assert result["added"] == {"maçã": 3} and get_signers_by_label(dataset_directory)["maçã"] == ["Bia"] * 3
    assert len(list(dataset_directory.glob("bia/*.npz"))) == 3
    with pytest.raises(RequestRefused, match="nothing_new"):
        run_change(dataset_directory, ModelTransaction.teach_dataset)


def test_a_row_with_several_occurrences_belongs_to_each_of_its_exemplars(dataset_directory):
    save_clip(concatenate_signs(["maçã"] * 3), dataset_directory / "new.npz")
    with (dataset_directory / "manifest.csv").open("a", encoding="utf-8") as manifest:
        manifest.write("new.npz,maçã,Bia\n")
    run_change(dataset_directory, ModelTransaction.teach_dataset)
    assert get_signers_by_label(dataset_directory)["maçã"] == ["Bia"] * 3


def test_the_duration_limit_of_a_video_applies_to_each_occurrence():
    clip = concatenate_signs(["olá"] * 3, seconds=3)
    assert validate_video_clip(clip) is clip
    assert validate_video_clip(make_sign_clip("olá", seconds=9)).cause == "video_sign_too_long"
    assert validate_video_clip(make_sign_clip(None)).cause == "video_no_sign"


def test_the_reserved_label_is_refused_in_a_rename(dataset_directory):
    with pytest.raises(RequestRefused, match="text_reserved"):
        run_change(
            dataset_directory, ModelTransaction.rename_sign, label="sim", name="(not signing)", join=False
        )
