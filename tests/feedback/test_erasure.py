"""Erasure leaves no trace, in any order of changes and crashes, and in the files of version 0.2.0."""

import json
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest

from edge_islr.cli.main import app
from edge_islr.core.clips import load_clip, save_clip
from edge_islr.core.config import Config, FeedbackConfig
from edge_islr.datasets.cache import get_clip_cache_directory
from edge_islr.datasets.writer import DatasetWriter
from edge_islr.feedback.erasure import erase_recordings
from edge_islr.feedback.review import Review, build_overview
from edge_islr.feedback.store import FeedbackStore, build_exemplar
from edge_islr.model.builder import serialize_model
from edge_islr.model.editing import merge_models, remove_labels
from edge_islr.model.exemplars import ExemplarSet, get_exemplar_id
from edge_islr.model.merging import ChangeReport
from edge_islr.model.model_file import METADATA_KEY, read_model
from edge_islr.model.onnx_metadata import set_metadata
from edge_islr.model.store import RevisionStore, require_taught_labels_kept, write_model
from edge_islr.recognition import embedding_cache
from edge_islr.recognition.classifier import Classifier
from edge_islr.teaching.errors import RequestRefused
from edge_islr.teaching.inventory import Inventory
from edge_islr.teaching.transaction import ModelTransaction, SignEnrollment, apply_change, recover_transaction
from edge_islr.utils.errors import BadInput
from helpers import RELEASED_DC9E676
from stored_events import store_events, teach_initial_model
from synthetic import SIGNS, make_sign_clip

pytestmark = pytest.mark.slow

KILLED_OPERATION = """
import os, pickle, sys
operation, remaining = pickle.load(sys.stdin.buffer)
def count_operation(event, details):
    global remaining
    if event in ("os.rename", "os.remove") and str(details[0]).startswith(sys.argv[1]):
        remaining -= 1
        if not remaining:
            os.kill(os.getpid(), 9)
sys.addaudithook(count_operation)
operation()
os.kill(os.getpid(), 9)
"""


def make_config(directory):
    web = {"console": True, "teach": directory / "recordings"}
    return Config(model=directory / "m.onnx", web=web, feedback={"folder": directory / "feedback"})


@pytest.fixture(scope="module")
def initial_model(tmp_path_factory):
    return teach_initial_model(tmp_path_factory.mktemp("first"), ["olá", "sim"])


@pytest.fixture
def config(initial_model, tmp_path):
    shutil.copy(initial_model, tmp_path / "m.onnx")
    return make_config(tmp_path)


def run_command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def find_traces(directory, clips):
    """List the files that hold one of `clips` (file contents) or its exemplar, or embed either."""
    needles = [needle for content, exemplar in clips for needle in (content, exemplar.points.encode())]
    files = [path for path in directory.rglob("*") if path.is_file()]
    return [path for path in files if any(needle in path.read_bytes() for needle in needles)]


def read_clip(path):
    return path.read_bytes(), build_exemplar(load_clip(path))


def count_exemplars(path):
    return {label: len(sign.takes) for label, sign in read_model(path).info.taught.items()}


def teach_in_console(config, label, gesture, seed, signer):
    signs = [SignEnrollment(label, [make_sign_clip(gesture, seed).strip_face()])]
    return partial(
        apply_change, config, partial(ModelTransaction.teach_signs, signs=signs, signer=signer), list
    )


def test_deleting_events_after_a_rollback_reaches_the_earlier_models(config, tmp_path):
    event_ids = store_events(config.feedback, [("maçã", None, 1), ("olá", None, 2)])
    clips = [read_clip(FeedbackStore(config.feedback).get_clip_path(key)) for key in event_ids]
    review = Review(config, list)
    review.roll_back_batch(review.teach_events(event_ids)["id"])
    assert tmp_path / "m.previous.onnx" in find_traces(tmp_path, clips)
    review.delete_events(event_ids)
    assert not find_traces(tmp_path, clips)


def test_erase_removes_a_signer_with_deleted_recordings_and_nobody_else(config, tmp_path, capsys):
    teach_in_console(config, "maçã", "maçã", 20, "Ana")()
    teach_in_console(config, "sim", "sim", 21, "Ana")()
    teach_in_console(config, "sim", "sim", 22, "Bia")()
    clips = list(map(read_clip, config.web.teach.glob("ana/*.npz")))
    apply_change(config, partial(ModelTransaction.remove_sign, label="maçã"), list)
    options = ["--model", config.model, "--dataset", config.web.teach]
    with pytest.raises(BadInput, match="Nothing matches"):
        run_command("erase", "--signer", "Anna", *options)
    assert RevisionStore(config.model).read_last_revision()
    run_command("erase", "--signer", "ana", *options, "--dry-run")
    assert len(find_traces(tmp_path, clips)) >= 4 and "Would erase 2 exemplars" in capsys.readouterr().out
    run_command("erase", "--signer", "ana", *options, "--json")
    assert json.loads(capsys.readouterr().out)["rows"] == 1
    assert not find_traces(tmp_path, clips) and count_exemplars(config.model) == {"olá": 1, "sim": 2}
    assert not (config.web.teach / "ana").exists()
    with pytest.raises(BadInput, match="Nothing matches"):
        run_command("erase", "--signer", "Ana", *options)


def test_withdrawing_the_last_exemplar_replaces_the_model_with_the_starter(config, tmp_path, caplog):
    event_ids = store_events(config.feedback, [("maçã", None, 1), ("maçã", None, 2)])
    store = FeedbackStore(config.feedback)
    clips = [read_clip(store.get_clip_path(event_ids[0]))]
    served_labels = []
    review = Review(config, lambda: served_labels.append(read_model(config.served_model).info.all_labels))
    review.teach_events(event_ids[:1])
    write_model(config.model, lambda: remove_labels(read_model(config.model), ["olá", "sim"]))
    apply_change(config, partial(ModelTransaction.rename_sign, label="maçã", name="apple", join=False), list)
    assert erase_recordings(config, list, event_ids=event_ids[:1], dry_run=True).replaced_by_starter
    assert read_model(config.model).info.all_labels == ("apple",)
    assert review.delete_events(event_ids[:1])["replaced_by_starter"]
    assert served_labels[-1] == read_model(None).info.all_labels and "starter model" in caplog.text
    assert not find_traces(tmp_path, clips)
    overview = build_overview(config, read_model(config.model).info)
    assert [(event["id"], event["label"]) for event in overview["events"]] == [(event_ids[1], "apple")]
    review.teach_events(event_ids[1:])
    assert count_exemplars(config.model)["apple"] == 1


def test_erasure_removes_references_and_their_cached_embeddings(model, tmp_path, isolated_cache, monkeypatch):
    monkeypatch.setattr(embedding_cache, "MIN_CACHED_EXEMPLARS", 1)
    config = make_config(tmp_path)
    trained = read_model(model)
    signer_index = len(trained.info.signer_ids)
    erased = build_exemplar(make_sign_clip("sim", 77)).model_copy(update={"signer": signer_index})
    kept = trained.info.references["sim"].takes
    references = trained.info.references | {"sim": ExemplarSet(takes=(erased, *kept))}
    info = trained.info.add_signers(["Ana"]).model_copy(update={"references": references})
    config.model.write_bytes(serialize_model(info, trained, trained.encoder))
    Classifier(Config(backend="cpu"), read_model(config.model))
    assert list((isolated_cache / "references").iterdir())
    report = erase_recordings(config, list, signers=["Ana"])
    assert report.exemplars == 1 and "Train it again" in report.warnings[0]
    assert read_model(config.model).info.references == trained.info.references
    assert not list((isolated_cache / "references").iterdir())
    assert not find_traces(tmp_path, [(b"no clip", erased)])


def test_erasure_removes_kept_videos_and_only_its_data_sets_cached_clips(config, tmp_path, isolated_cache):
    teach_in_console(config, "maçã", "maçã", 20, "Ana")()
    (clip_path,) = config.web.teach.glob("ana/*.npz")
    clip_path.with_suffix(".mkv").write_bytes(b"video")
    roots = (DatasetWriter(config.web.teach).dataset.root, tmp_path / "other")
    cached, unrelated = (
        get_clip_cache_directory("clips", bytes(root), "-fast-no-face") / "1.npz" for root in roots
    )
    for path in (cached, unrelated):
        save_clip(load_clip(clip_path), path)
    erase_recordings(config, list, signers=["Ana"])
    assert list(isolated_cache.rglob("*.npz")) == [unrelated] and not list(tmp_path.rglob("*.mkv"))


def test_labels_that_would_replace_taught_signs_are_refused_before_training(config, tmp_path):
    with pytest.raises(BadInput, match=r"'sim' \(1 in all\).*--replace"):
        require_taught_labels_kept(config.model, ["olá", "maçã"])
    require_taught_labels_kept(config.model, ["olá", "sim"])
    require_taught_labels_kept(tmp_path / "new.onnx", ["maçã"])


def test_a_visit_is_erased_from_a_model_that_another_user_taught_from_two_kiosks(config, tmp_path):
    kiosks = [FeedbackConfig(folder=tmp_path / name) for name in "ab"]
    store_events(kiosks[0], [("maçã", None, 1)])
    store_events(kiosks[1], [("olá", None, 2), ("sim", None, 3)])
    for kiosk in kiosks:
        run_command("teach", kiosk.folder, "--model", config.model, "--out", config.model)
    (tmp_path / "elsewhere").mkdir()
    installed = shutil.copy(config.model, tmp_path / "elsewhere/m.onnx")
    overview = build_overview(config, read_model(config.model).info)
    assert [(event["taught"], event["stored"]) for event in overview["events"]] == [(True, False)] * 3
    command = [
        sys.executable,
        "-m",
        "edge_islr",
        "erase",
        "--visit",
        "visit-00000000-2",
        "--model",
        installed,
    ]
    subprocess.run(command, env=os.environ | {"XDG_DATA_HOME": str(tmp_path / "other user")}, check=True)
    assert count_exemplars(installed) == {"olá": 1, "sim": 2, "maçã": 1}


def test_the_journal_and_the_feedback_history_of_the_release_migrate(tmp_path):
    directory = shutil.copytree(RELEASED_DC9E676 / "kiosk", tmp_path / "kiosk")
    for path in directory.glob("*.metadata"):
        graph = (RELEASED_DC9E676 / "taught.onnx").read_bytes()
        path.with_suffix("").write_bytes(set_metadata(graph, {METADATA_KEY: path.read_text("utf-8")}))
        path.unlink()
    config = make_config(directory)
    recover_transaction(config)
    assert not (config.web.teach / ".console").exists()
    assert apply_change(config, ModelTransaction.undo_change, list)["labels"] == ["sim"]
    assert [sample.label for sample in DatasetWriter(config.web.teach).samples] == ["olá", "sim"]
    assert count_exemplars(config.model) == {"olá": 1, "sim": 1, "maçã": 2}
    overview = build_overview(config, read_model(config.model).info)
    # The release kept the exemplar of the second event after its withdrawal.
    stored, withdrawn = (event for event in overview["events"] if event["taught"])
    assert (stored["stored"], withdrawn["stored"], overview["rounds"][0]["takes"]) == (True, False, 2)
    exemplars = read_model(config.model).info.taught["maçã"].takes
    erase_recordings(config, list, signers=[stored["signer"]], event_ids=[withdrawn["id"]])
    assert not find_traces(directory, [(b"no clip", exemplar) for exemplar in exemplars])
    assert count_exemplars(config.model) == {"olá": 1, "sim": 1}


def merge_previous_model(config):
    """Merge the previous model's initial exemplars, which it may hold under other labels."""
    other = read_model(config.model.with_name("m.previous.onnx"))
    taught = {label: sign for label, sign in other.info.taught.items() if sign.takes[0].signer == 0}
    taught = {label: sign.model_copy(update={"takes": sign.takes[:1]}) for label, sign in taught.items()}
    source = replace(other, info=other.info.model_copy(update={"taught": taught}))
    write_model(config.model, lambda: merge_models(read_model(config.model), source, ChangeReport()))


def assert_consistent(config):
    """The model, both manifests, the console's list and the review page must agree."""
    info = read_model(config.model).info
    inventory = Inventory(config.web.teach, info, config)
    for label in inventory.labels:
        for entry in inventory.list_entries(label).values():
            is_from_console = not entry.exemplar.event and entry.exemplar.signer != 0
            assert entry.is_taught and bool(entry.rows) == is_from_console
    rows = DatasetWriter(config.web.teach).samples
    assert set(config.web.teach.glob("*/*.npz")) == {row.path for row in rows}
    events = build_overview(config, info)["events"]
    store = FeedbackStore(config.feedback)
    assert {path.stem for path in store.directory.rglob("*.npz")} == {event["id"] for event in events}
    assert {
        (event["label"], get_exemplar_id(store.load_exemplar(event["id"])))
        for event in events
        if event["taught"]
    } == {
        (label, get_exemplar_id(exemplar))
        for label, sign in info.taught.items()
        for exemplar in sign.takes
        if exemplar.event
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_mixed_changes_and_kills_keep_all_files_consistent_and_free_of_erased_recordings(
    seed, config, tmp_path
):
    generator = random.Random(seed)
    gestures = list(SIGNS)
    store_events(config.feedback, [(gestures[index % 3], None, index // 2) for index in range(14)])
    store = FeedbackStore(config.feedback)
    review = Review(config, list)
    kinds = [
        "lesson",
        "teach",
        "rename",
        "join",
        "merge",
        "correct",
        "withdraw",
        "erase",
        "undo",
        "roll back",
    ]
    schedule = ["lesson", "teach", "rename", "undo", *generator.sample(kinds * 2, 2 * len(kinds))]
    killed_steps = generator.sample([step for step, kind in enumerate(schedule) if kind != "merge"], 4)
    erased_clips = []
    for step, kind in enumerate(schedule):
        info = read_model(config.model).info
        label, other = generator.choices(info.all_labels, k=2)
        events = store.list_events()
        event = generator.choice(events)
        signer = generator.choice(["Ana", "Bia"])
        rounds = [batch["id"] for batch in build_overview(config, info)["rounds"]]
        rename = partial(ModelTransaction.rename_sign, label=label, join=True)
        operation = {
            "lesson": teach_in_console(config, label, generator.choice(gestures), 100 + step, signer),
            "teach": partial(review.teach_events, [each.id for each in generator.sample(events, 4)]),
            "rename": partial(apply_change, config, partial(rename, name=f"word {step}"), list),
            "join": partial(apply_change, config, partial(rename, name=other), list),
            "merge": partial(merge_previous_model, config),
            "correct": partial(review.update_labels, [event.id], other),
            "withdraw": partial(review.delete_events, [event.id]),
            "erase": partial(erase_recordings, config, list, signers=[signer, event.signer]),
            "undo": partial(apply_change, config, ModelTransaction.undo_change, list),
            "roll back": partial(review.roll_back_batch, generator.choice(rounds) if rounds else ""),
        }[kind]
        if kind == "withdraw":
            erased_clips.append(read_clip(store.get_clip_path(event.id)))
        if kind == "erase":
            paths = [store.get_clip_path(each.id) for each in events if each.signer == event.signer]
            erased_clips += map(read_clip, [*paths, *config.web.teach.glob(f"{signer.lower()}/*.npz")])
        if step in killed_steps:
            arguments = pickle.dumps((operation, generator.randint(1, 9)))
            command = [sys.executable, "-c", KILLED_OPERATION, tmp_path]
            result = subprocess.run(command, input=arguments, capture_output=True)
            assert result.returncode == -signal.SIGKILL or b"RequestRefused" in result.stderr, result.stderr
            recover_transaction(config)
            assert_consistent(config)
        if step not in killed_steps or kind in ("withdraw", "erase"):  # A failed erasure is repeated.
            with suppress(RequestRefused):
                operation()
        assert_consistent(config)
        assert not find_traces(tmp_path, erased_clips), (step, kind)
