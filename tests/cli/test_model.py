"""The `model` commands, and the metadata that `teach` stores for them."""

import json
import re
import shutil

import pytest

from edge_islr.core.clips import save_clip
from edge_islr.model.model_file import read_model, set_model_info
from edge_islr.teaching.description import describe_model
from helpers import RELEASED, run_cli, run_expecting_error
from synthetic import make_sign_clip

pytestmark = pytest.mark.slow


def test_model_commands_show_edit_and_merge(tmp_path):
    for seed, gesture in enumerate(["olá", "olá", "olá", "sim"]):
        save_clip(make_sign_clip(gesture, seed), tmp_path / f"{seed}.npz")
    rows = "0.npz,bom dia,ana,Bom dia!", "1.npz,bom  dia,rui,", "2.npz,bom dai,ana,", "3.npz,sim,ana,"
    (tmp_path / "manifest.csv").write_text("\n".join(["path,label,signer,display", *rows]))
    model = tmp_path / "m.onnx"
    copy = tmp_path / "copy.onnx"
    run_cli("teach", tmp_path, "--only", "--name", "Clínica", "--version", "1", "--out", model)
    description = json.loads(run_cli("model", "show", model, "--json").stdout)
    assert (description["name"], description["version"], description["labels"]) == (
        "Clínica",
        "1",
        ["bom dai", "bom dia", "sim"],
    )
    counts = {"takes": 2, "signers": 2}
    other_fields = {
        "synonyms": ["bom dai"],
        "display": "Bom dia!",
        "trained": None,
        "taught": counts,
        "confused_with": ["bom dai"],
    }
    assert description["signs"]["bom dia"] == counts | other_fields
    assert description["signs"]["sim"]["confused_with"] == []

    before = model.read_bytes()
    assert "--join" in run_expecting_error("model", "rename", model, "bom dai", "bom dia")
    assert "nearest is 'sim'" in run_expecting_error("model", "remove", model, "bom dai", "sin")
    assert "no sign" in run_expecting_error("model", "remove", model, *description["labels"])
    run_cli("model", "rename", model, "bom dai", "bom dia", "--join", "--out", copy)
    assert model.read_bytes() == before
    run_cli("model", "remove", copy, "sim")
    run_cli("model", "merge", copy, RELEASED / "trained.onnx")
    run_cli("model", "display", copy, "maçã", "Uma maçã")
    run_cli("model", "about", copy, "--licence", "CC BY 4.0")
    text = run_cli("model", "show", copy).stdout
    assert text.startswith("Name: Clínica\nVersion: 1\nLicence: CC BY 4.0\nSigns: 3\n")
    assert re.search(r"^maçã +trained +\? +\? +Uma maçã$", text, re.MULTILINE)
    assert re.search(r"^bom dia +taught +3 +2 +Bom dia! +olá$", text, re.MULTILINE)


def test_rename_updates_counts_and_references_of_trained_signs(tmp_path):
    path = tmp_path / "m.onnx"
    old = read_model(RELEASED / "taught.onnx")
    training = {"signs": {"olá": {"takes": 12, "signers": 3}, "maçã": "many"}}
    info = old.info.model_copy(update={"training": training, "references": {"olá": old.info.taught["sim"]}})
    path.write_bytes(set_model_info(old.path.read_bytes(), info))
    run_cli("model", "rename", path, "olá", "oi")
    renamed = read_model(path)
    signs = describe_model(renamed)["signs"]
    assert (signs["oi"]["takes"], signs["oi"]["signers"], signs["maçã"]["takes"]) == (12, 3, None)
    assert list(renamed.info.references) == ["oi"]


@pytest.mark.parametrize("name", ["\u200b \u3164", "two\nlines"])
def test_rename_rejects_an_unprintable_name(tmp_path, name):
    model = shutil.copy(RELEASED / "trained.onnx", tmp_path)
    assert "cannot be a name" in run_expecting_error("model", "rename", model, "olá", name)
