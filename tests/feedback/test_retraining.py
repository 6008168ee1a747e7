"""Teaching from stored events, interleaved with console changes, and rolling batches back."""

import errno
import shutil
from pathlib import Path

import pytest

from edge_islr.core.clips import save_clip
from edge_islr.core.config import Config, FeedbackConfig
from edge_islr.datasets.reading import read_dataset
from edge_islr.datasets.writer import DatasetWriter
from edge_islr.feedback.errors import FeedbackRefused
from edge_islr.feedback.recent_events import MAX_EVENTS, RETENTION_S, RecentEvent, RecentEvents
from edge_islr.feedback.review import Review, build_overview
from edge_islr.feedback.store import FeedbackStore
from edge_islr.model.builder import EMPTY_MODEL_INFO
from edge_islr.model.editing import rename_label
from edge_islr.model.model_file import read_model
from edge_islr.model.store import write_model
from edge_islr.teaching.errors import RequestRefused
from edge_islr.teaching.transaction import ModelTransaction, apply_change
from edge_islr.utils.errors import BadInput, Failure
from stored_events import store_events, teach_initial_model
from synthetic import make_sign_clip


@pytest.fixture(scope="module")
def initial_model(tmp_path_factory):
    return teach_initial_model(tmp_path_factory.mktemp("first"), ["olá", "sim"])


@pytest.fixture
def config(initial_model, tmp_path):
    web = {"console": True, "teach": tmp_path / "recordings"}
    model = shutil.copy(initial_model, tmp_path / "m.onnx")
    return Config(model=model, web=web, feedback={"folder": tmp_path / "feedback"})


def count_exemplars(config):
    return {label: len(sign.takes) for label, sign in read_model(config.served_model).info.taught.items()}


def load_overview(config):
    return build_overview(config, read_model(config.served_model).info)


def teach_in_console(config, label, seed):
    DatasetWriter(config.web.teach).add_clip(make_sign_clip(label, seed), label, "staff")
    apply_change(config, ModelTransaction.teach_dataset, list)


@pytest.mark.slow
def test_rollback_keeps_console_exemplars_and_console_does_not_restore_removed_ones(config):
    event_ids = store_events(config.feedback, [("maçã", None, 1), ("olá", "olá", 1), ("olá", None, 2)])
    review = Review(config, list)
    teach_in_console(config, "sim", 50)
    first_batch = review.teach_events(event_ids[:2])
    teach_in_console(config, "olá", 51)
    review.teach_events(event_ids[2:])
    assert count_exemplars(config) == {"olá": 4, "sim": 2, "maçã": 1}

    review.roll_back_batch(first_batch["id"])
    assert count_exemplars(config) == {"olá": 3, "sim": 2}
    assert [event["taught"] for event in load_overview(config)["events"]] == [False, False, True]
    with pytest.raises(RequestRefused, match="nothing_to_undo"):
        apply_change(config, ModelTransaction.undo_change, list)
    teach_in_console(config, "sim", 52)
    assert count_exemplars(config) == {"olá": 3, "sim": 3}

    apply_change(config, lambda transaction: transaction.rename_sign("olá", "oi", join=False), list)
    review.delete_events(event_ids[2:])
    assert count_exemplars(config) == {"oi": 2, "sim": 3} and load_overview(config)["rounds"] == []


@pytest.mark.slow
def test_rollback_restores_a_trained_models_labels_and_trajectories(model, tmp_path):
    config = Config(model=shutil.copy(model, tmp_path / "m.onnx"), feedback={"folder": tmp_path / "feedback"})
    review = Review(config, list)
    event_ids = store_events(config.feedback, [("sim", None, 1), ("maçã", None, 1)])
    review.update_labels(event_ids[:1], "olá")
    review.update_labels(event_ids[1:], "novo")
    batch = review.teach_events(event_ids)
    assert count_exemplars(config) == {"novo": 1, "olá": 1}
    review.roll_back_batch(batch["id"])
    before, after = read_model(model).info, read_model(config.model).info
    assert (after.all_labels, after.taught, after.motions) == (before.all_labels, {}, before.motions)


@pytest.mark.slow
def test_dry_run_or_failed_reload_changes_nothing(config, initial_model):
    event_ids = store_events(config.feedback, [("maçã", None, 1), ("maçã", None, 2), (None, "sim", 2)])
    files = set(config.feedback.folder.rglob("*"))
    comparison = Review(config, list).teach_events(event_ids[:1], dry_run=True)["comparison"]
    others = comparison["other_visitors"]
    assert (others["before"]["right"], others["after"]["right"]) == (0, 1)
    assert comparison["no_sign"]["after"] == {"right": 0, "wrong": 0, "none": 1}
    assert set(config.feedback.folder.rglob("*")) == files

    def fail_reload():
        raise Failure("The daemon keeps its old settings.")

    with pytest.raises(Failure, match="old settings"):
        Review(config, fail_reload).teach_events(event_ids[:1])
    with pytest.raises(FeedbackRefused, match="is a stored sign"):
        Review(config, list).teach_events(event_ids[2:])
    assert config.model.read_bytes() == initial_model.read_bytes() and load_overview(config)["rounds"] == []


def test_spreadsheet_manifest_keeps_extra_columns_and_unrelated_manifest_is_untouched(tmp_path):
    feedback = FeedbackConfig(folder=tmp_path / "feedback")
    (first,) = store_events(feedback, [("maçã", None, 1)])
    store = FeedbackStore(feedback)
    header, row = store.manifest_path.read_text("utf-8").replace(",", ";").splitlines()
    store.manifest_path.write_text(f"\ufeff{header};Note\r\n{row};blurred, dark\r\n\r\n", "utf-8")
    (second,) = store_events(feedback, [("sim", "sim", 1)])
    assert [(event.id, event.label) for event in store.list_events()] == [(first, "maçã"), (second, "sim")]
    assert '"blurred, dark"' in store.manifest_path.read_text("utf-8")

    unrelated_manifest = "path,label,signer\na.npz,sim,p1\n"
    store.manifest_path.write_text(unrelated_manifest)
    with pytest.raises(BadInput, match="dedicated directory"):
        store_events(feedback, [("sim", "sim", 1)])
    assert store.manifest_path.read_text() == unrelated_manifest


def test_recent_events_are_evicted_by_count_and_age():
    recent = RecentEvents()
    for second in range(MAX_EVENTS + 1):
        recent.add_event(RecentEvent({"id": str(second)}, {}, second))
    recent.evict_expired(MAX_EVENTS)
    assert not recent.get("0") and recent.get("1")
    recent.evict_expired(RETENTION_S + 2.5)
    assert not recent.get("2") and recent.get("3")


@pytest.mark.slow
def test_feedback_follows_a_rename_and_its_undo(config):
    event_ids = store_events(config.feedback, [("olá", "olá", 1), ("sim", None, 1)])

    def list_labels():
        return sorted(event["label"] for event in load_overview(config)["events"])

    apply_change(config, lambda transaction: transaction.rename_sign("olá", "sim", join=True), list)
    assert list_labels() == ["sim", "sim"]
    apply_change(config, ModelTransaction.undo_change, list)
    assert list_labels() == ["olá", "sim"]
    write_model(config.model, lambda: rename_label(read_model(config.model), "olá", "oi"))
    Review(config, list).teach_events(event_ids)
    assert count_exemplars(config) == {"oi": 2, "sim": 2} and list_labels() == ["oi", "sim"]


@pytest.mark.slow
def test_visitors_of_earlier_batches_are_not_other_visitors(config):
    event_ids = store_events(config.feedback, [("maçã", None, visit) for visit in (1, 2, 1, 3)])
    Review(config, list).teach_events(event_ids[:1])
    comparison = Review(config, list).teach_events(event_ids[1:2])["comparison"]
    assert [sum(comparison[group]["after"].values()) for group in ("other_visitors", "same_visitors")] == [
        1,
        1,
    ]


def test_a_clip_is_never_unlisted_and_one_left_by_the_release_can_be_withdrawn(tmp_path, monkeypatch):
    feedback = FeedbackConfig(folder=tmp_path / "feedback")
    store = FeedbackStore(feedback)

    def save_clip_and_copy(clip, path):
        shutil.copytree(store.directory, tmp_path / "before")
        save_clip(clip, path)
        shutil.copytree(store.directory, tmp_path / "after")

    monkeypatch.setattr("edge_islr.feedback.store.save_clip", save_clip_and_copy)
    (event_id,) = store_events(feedback, [("sim", None, 1)])
    for name, count in (("before", 0), ("after", 1)):
        snapshot = FeedbackStore(FeedbackConfig(folder=tmp_path / name))
        snapshot.follow_model(EMPTY_MODEL_INFO)
        assert len(snapshot.list_events()) == snapshot.manifest_path.read_text().count(event_id) == count
    shutil.copy(store.get_clip_path(event_id), store.get_clip_path("0" * 32))
    store.delete_events(["0" * 32])
    assert list(store.directory.rglob("*.npz")) == [store.get_clip_path(event_id)]


def test_a_withdrawal_needs_no_disk_space_and_no_file_has_the_time_of_day(tmp_path, monkeypatch):
    feedback = FeedbackConfig(folder=tmp_path / "feedback")
    first, second = store_events(feedback, [("sim", None, 1), ("olá", None, 2)])
    store = FeedbackStore(feedback)
    assert {path.stat().st_mtime % (24 * 3600) for path in store.directory.rglob("*")} == {0}

    def fail_for_lack_of_space(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "touch", fail_for_lack_of_space)
    store.delete_events([first])
    assert [sample.path.stem for sample in read_dataset(store.directory).samples] == [second]
    assert not store.get_clip_path(first).exists()
