"""Renaming, removing and merging the signs of a model file."""

import json
import shutil

import pytest

from edge_islr.avatar.trajectories import load_starter_trajectories
from edge_islr.core.clips import save_clip
from edge_islr.core.config import Config
from edge_islr.datasets.loader import Loader
from edge_islr.features.edge import convert_to_clip
from edge_islr.features.encoder_input import ENCODER_FEATURE_SETTINGS
from edge_islr.model import editing, signers
from edge_islr.model.builder import EmptyModelError, set_taught_exemplars
from edge_islr.model.exemplars import get_exemplar_id
from edge_islr.model.merging import ChangeReport
from edge_islr.model.model_file import DEFAULT_MODEL_PATH, METADATA_KEY, Source, read_model, set_model_info
from edge_islr.model.onnx_metadata import set_metadata
from edge_islr.model.signers import find_signer_index
from edge_islr.model.store import write_model
from edge_islr.recognition.classifier import Classifier
from edge_islr.teaching.teach import TeachOptions, teach_model
from edge_islr.utils.errors import BadInput
from edge_islr.utils.workers import Workers
from helpers import RELEASED
from synthetic import SIGNS, make_sign_clip


def write_taught_model(path, *rows, base=None):
    """Teach one recording per row of (label, gesture, signer, seed)."""
    lines = ["path,label,signer"]
    for index, (label, gesture, signer, seed) in enumerate(rows):
        save_clip(make_sign_clip(gesture, seed), path.with_suffix("") / f"{index}.npz")
        lines.append(f"{index}.npz,{label},{signer}")
    (path.with_suffix("") / "manifest.csv").write_text("\n".join(lines))
    loader = Loader(path.with_suffix(""), Config(), Workers())
    teach_model(loader, lambda: base, path, TeachOptions(only=not base))
    return path


def edit_model(path, change, *arguments, **options):
    write_model(path, lambda: change(read_model(path), *arguments, **options))
    return read_model(path).info


def merge_model_files(path, other):
    report = ChangeReport()
    return edit_model(path, editing.merge_models, read_model(other), report), [
        warning.message for warning in report.warnings
    ]


def predict_labels(path):
    """Map each synthetic gesture to the label predicted for an unseen recording of it."""
    classifier = Classifier(Config(backend="cpu"), read_model(path))
    return {gesture: classifier.classify_clip(make_sign_clip(gesture, 77)).label for gesture in SIGNS}


@pytest.fixture
def trained_model(model, tmp_path):
    return shutil.copy(model, tmp_path / "trained.onnx")


@pytest.mark.slow
def test_rename_to_an_existing_label_requires_join(tmp_path):
    rows = ("bom dai", "olá", "ana", 1), ("bom dai", "olá", "ana", 2), ("bom dia", "olá", "ana", 2)
    path = write_taught_model(tmp_path / "m.onnx", *rows, ("sim", "sim", "rui", 1))
    with pytest.raises(editing.DuplicateLabelError):
        edit_model(path, editing.rename_label, "bom dai", " bom  dia")
    with pytest.raises(BadInput, match="letter case"):
        edit_model(path, editing.rename_label, "bom dai", "Bom dia", join=True)
    info = edit_model(path, editing.rename_label, "bom dai", "bom dia", join=True)
    assert {label: len(sign.takes) for label, sign in info.taught.items()} == {"bom dia": 2, "sim": 1}
    assert set(info.motions) == {"bom dia", "sim"} and predict_labels(path)["olá"] == "bom dia"


@pytest.mark.slow
def test_exemplars_are_removed_individually_and_the_last_label_cannot_be_removed(tmp_path):
    rows = ("a", "maçã", "ana", 1), ("a", "olá", "ana", 1), ("b", "sim", "ana", 1)
    path = write_taught_model(tmp_path / "m.onnx", *rows)
    first, second = map(get_exemplar_id, read_model(path).info.taught["a"].takes)
    remaining = edit_model(path, editing.remove_exemplars, {second}, {}).taught
    reference_model = write_taught_model(tmp_path / "other.onnx", rows[0], rows[2])
    assert [get_exemplar_id(exemplar) for exemplar in remaining["a"].takes] == [first] and predict_labels(
        path
    ) == predict_labels(reference_model)
    assert predict_labels(path).items() >= {("maçã", "a"), ("sim", "b")}
    assert edit_model(path, editing.remove_exemplars, {second}, {}).taught == remaining
    assert edit_model(path, editing.remove_exemplars, {first}, {}).all_labels == ("b",)
    with pytest.raises(EmptyModelError):
        edit_model(path, editing.remove_labels, ["b"])


@pytest.mark.slow
def test_trained_signs_are_renamed_and_removed_and_the_others_keep_their_outputs(trained_model):
    edit_model(trained_model, editing.set_display_text, "sim", "Sim, claro")
    edit_model(trained_model, editing.remove_labels, ["maçã"])
    info = edit_model(trained_model, editing.rename_label, "sim", "yes")
    assert info.display == {"yes": "Sim, claro"} and set(info.motions) == {"olá", "yes"}
    assert predict_labels(trained_model) == {"maçã": None, "olá": "olá", "sim": "yes"}
    assert edit_model(trained_model, editing.remove_labels, ["olá"]).removed_outputs == (0, 1)
    assert predict_labels(trained_model) == {"maçã": None, "olá": None, "sim": "yes"}


@pytest.mark.slow
def test_two_trained_signs_join_under_one_label(trained_model):
    assert edit_model(trained_model, editing.rename_label, "sim", "olá", join=True).all_labels == (
        "maçã",
        "olá",
    )
    assert predict_labels(trained_model) == {"maçã": "maçã", "olá": "olá", "sim": "olá"}


@pytest.mark.slow
def test_a_released_model_without_its_trained_signs_has_no_network(tmp_path):
    path = shutil.copy(RELEASED / "taught.onnx", tmp_path / "m.onnx")
    info = edit_model(path, editing.remove_labels, ["maçã", "olá"])
    assert (info.labels, info.removed_outputs, list(info.motions)) == ((), (), ["sim"])
    labels = predict_labels(path)
    assert labels["sim"] == "sim" and not {"maçã", "olá"} & set(labels.values())
    # The synthetic gestures share one rigid hand, so the negative is a real sign.
    reference = read_model(DEFAULT_MODEL_PATH).info.references["banco"].takes[0]
    real_sign = convert_to_clip(reference.to_sequence(), ENCODER_FEATURE_SETTINGS)
    assert Classifier(Config(backend="cpu"), read_model(path)).classify_clip(real_sign).label is None


@pytest.mark.parametrize("has_motions", [True, False], ids=["stored", "format 1"])
@pytest.mark.slow
def test_the_starter_keeps_its_avatar_trajectories(has_motions, tmp_path):
    path = shutil.copy(DEFAULT_MODEL_PATH, tmp_path / "m.onnx")
    if not has_motions:
        fields = read_model(path).info.model_dump(
            mode="json", include={"labels", "features", "window_seconds"}
        )
        fields |= {"format_version": 1, "calibration": {"slope": 1, "offset": 0, "threshold": 0.5}}
        path.write_bytes(set_metadata(path.read_bytes(), {METADATA_KEY: json.dumps(fields)}))
    motions = read_model(path).info.motions if has_motions else load_starter_trajectories()
    info = edit_model(path, editing.rename_label, "sapo", "frog")
    assert len(info.motions) == 20 and info.motions["frog"] == motions["sapo"]


@pytest.mark.slow
def test_a_merge_keeps_signers_and_adds_no_recording_twice(tmp_path):
    target_path = write_taught_model(tmp_path / "a.onnx", ("olá", "olá", "rui", 1), ("sim", "sim", "rui", 1))
    rows = ("olá", "olá", "rui", 1), ("olá", "olá", "rui", 2), ("olá", "olá", "ana", 3)
    source_path = write_taught_model(
        tmp_path / "b.onnx", *rows, ("yes", "sim", "rui", 1), ("maçã", "maçã", "ana", 1)
    )
    info, (warning,) = merge_model_files(target_path, source_path)
    rui, ana = (find_signer_index(info.signer_ids, name) for name in ("rui", "ana"))
    indices = {
        label: sorted(exemplar.signer for exemplar in sign.takes) for label, sign in info.taught.items()
    }
    assert indices == {"olá": [rui, rui, ana], "sim": [rui], "maçã": [ana]} and len(info.signer_ids) == 2
    assert (
        "'yes' are in the model as 'sim'" in warning
        and merge_model_files(target_path, source_path)[0] == info
    )
    assert predict_labels(target_path) == {label: label for label in SIGNS}


@pytest.mark.slow
def test_a_merge_keeps_the_only_network_and_teaches_the_signs_of_a_second(trained_model, tmp_path):
    edit_model(trained_model, editing.remove_labels, ["maçã", "olá"])
    info, (warning,) = merge_model_files(trained_model, RELEASED / "trained.onnx")
    assert (info.labels, list(info.taught)) == (("sim",), ["maçã", "olá"]) and "avatar" in warning
    assert predict_labels(trained_model) == {label: label for label in SIGNS}
    target_path = write_taught_model(tmp_path / "a.onnx", ("yes", "sim", "ana", 1))
    info, warnings = merge_model_files(target_path, RELEASED / "trained.onnx")
    assert (info.labels, list(info.taught), warnings) == (("maçã", "olá"), ["yes"], [])
    assert predict_labels(target_path) == {"maçã": "maçã", "olá": "olá", "sim": "yes"}


@pytest.mark.slow
def test_a_format_1_model_that_is_taught_its_own_recording_gains_no_exemplar(tmp_path):
    path = shutil.copy(RELEASED / "taught.onnx", tmp_path / "m.onnx")
    count = len(read_model(path).info.taught["sim"].takes)
    teach_model(Loader(RELEASED / "takes", Config(), Workers()), lambda: path, path, TeachOptions())
    exemplars = read_model(path).info.taught["sim"].takes
    assert len(exemplars) == count and sum(exemplar.signer is not None for exemplar in exemplars) == 1


@pytest.mark.slow
def test_merge_and_rename_keep_synonyms_sources_and_the_calibration(model, tmp_path):
    calibration = read_model(model).info.calibration
    sources = [Source(name=name, licence="CC0") for name in "ab"]
    target = write_taught_model(tmp_path / "a.onnx", ("sim", "sim", "ana", 1))
    other = write_taught_model(tmp_path / "b.onnx", ("olá", "olá", "ana", 1), ("oi", "olá", "ana", 2))
    for path, fields in (
        (target, {"sources": tuple(sources[:1]), "taught_calibration": calibration}),
        (other, {"sources": tuple(sources), "synonyms": {"oi": "olá"}}),
    ):
        path.write_bytes(set_model_info(path.read_bytes(), read_model(path).info.model_copy(update=fields)))
    merge_model_files(target, other)
    info = edit_model(target, editing.rename_label, "olá", "hello")
    assert info.synonyms == {"oi": "hello"} and info.sources == tuple(sources)
    assert info.taught_calibration == calibration
    assert edit_model(target, editing.rename_label, "oi", "hello", join=True).synonyms == {}
    with pytest.raises(BadInput, match="reserved"):
        edit_model(target, editing.rename_label, "sim", "(Not signing)")


def test_the_avatar_does_not_follow_a_feedback_event(tmp_path):
    path = write_taught_model(tmp_path / "m.onnx", ("a", "olá", "ana", 1), ("b", "sim", "rui", 1))
    info = read_model(path).info
    from_visitor = info.taught["b"].takes[0].model_copy(update={"event": "0" * 32})
    extended = set_taught_exemplars(info, {"a": [*info.taught["a"].takes, from_visitor]})
    assert len(extended.taught["a"].takes) == 2 and extended.motions["a"] == info.motions["a"]


def test_signer_registration_computes_a_linear_number_of_hashes(monkeypatch):
    texts = []
    compute_hmac = signers._compute_hmac
    monkeypatch.setattr(signers, "_compute_hmac", lambda text: texts.append(text) or compute_hmac(text))
    names = [f"signer {number:04}" for number in range(500)]
    ids = signers.add_signer_ids(signers.add_signer_ids([], names[:250]), names)
    assert [find_signer_index(ids, name) for name in names] == list(range(500))
    assert len(texts) < 10 * len(names)


def test_an_empty_signer_key_file_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    path = tmp_path / "edge-islr/signer-key"
    path.parent.mkdir()
    path.touch()
    key = signers._load_key.__wrapped__()
    assert len(key) == 32 and path.read_bytes() == key == signers._load_key.__wrapped__()
