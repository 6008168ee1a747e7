import csv
import json
import re
import shutil

import numpy as np
import pytest

from edge_islr.datasets.examples import Example
from edge_islr.model.model_file import read_model
from edge_islr_train.evaluation.clip_scores import ClipPrediction, score_predictions
from edge_islr_train.training.folds import build_protocol_folds, split_examples, split_for_training
from edge_islr_train.training.recipes import make_plan
from helpers import parse_json_lines, run_cli, run_expecting_error
from synthetic import make_sign_clip, write_dataset


def make_example(label, signer=""):
    return Example(None, "name", label, signer, None, "", "", has_body=True, has_hands=True)


def run_evaluate(*arguments):
    return json.loads(run_cli("evaluate", *arguments, "--json").stdout)


def test_scores_are_macro_averages():
    predictions = [
        ClipPrediction(make_example(label), predicted, 1)
        for label, predicted in ["aa", "aa", "ab", "bb", "cb"]
    ]
    expected = {
        "accuracy": 3 / 5,
        "precision": (1 + 1 / 3) / 3,
        "recall": (2 / 3 + 1) / 3,
        "f1": (0.8 + 0.5) / 3,
    }
    assert score_predictions(predictions) == pytest.approx(expected | {"top5": 3 / 5, "clips": 5})


@pytest.mark.parametrize("recipe", ["edge", "paper"])
@pytest.mark.parametrize(("protocol", "count"), [("lopo", 4), ("nested-lopo", 12)])
def test_no_fold_shares_a_signer_between_its_parts(recipe, protocol, count):
    examples = [make_example(label, signer) for label in "ab" for signer in "wxyz"]
    folds = build_protocol_folds(protocol, examples, make_plan(recipe))
    assert len(set(folds)) == count
    for split in (split_examples(examples, fold) for fold in folds):
        signers = [{e.signer for e in part} for part in (split.train, split.validation, split.test)]
        assert sum(map(len, signers)) == len(set().union(*signers)) == 4
        assert bool(split.validation) == (recipe == "paper" or protocol == "nested-lopo")


def test_early_stopping_validates_on_a_held_out_signer_or_else_on_held_out_recordings():
    split = split_for_training(
        [make_example(label, signer) for label in "ab" for signer in "xyz"], make_plan("paper")
    )
    assert {e.signer for e in split.validation} == {"z"}
    split = split_for_training([make_example(label) for label in "ab" * 10], make_plan("paper"))
    assert [e.label for e in split.validation].count("a") == 2 and len(split.train) == 16


@pytest.mark.slow
def test_the_papers_early_stopping_follows_the_loss_and_keeps_the_earliest_best_accuracy():
    torch = pytest.importorskip("torch")
    from edge_islr_train.training.loop import _EarlyStopping

    early_stopping = _EarlyStopping(5)
    network = torch.nn.Linear(1, 1)
    stop_decisions = []
    for epoch, margin in enumerate([-1.0, 1, 3, 2, 2, 2, 2, 2]):
        network.bias.data.fill_(epoch)
        stop_decisions.append(
            early_stopping.should_stop(network, torch.tensor([[margin, 0.0]]), torch.tensor([0]))
        )
    assert stop_decisions == [False] * 7 + [True] and early_stopping.best_weights["bias"] == 1


@pytest.mark.slow
def test_pruning_padding_columns_preserves_the_output():
    torch = pytest.importorskip("torch")
    from edge_islr_train.training.network import ResNet18

    images = torch.randn(2, 3, 95, 32)
    (narrow, wide) = (ResNet18(3, width).trunk.eval() for width in (32, 224))
    torch.testing.assert_close(narrow(images), wide(images), atol=1e-4, rtol=1e-4)
    assert sum(map(torch.numel, narrow.parameters())) < 0.6 * sum(map(torch.numel, wide.parameters()))


@pytest.mark.slow
def test_model_evaluation_reports_signer_overlap_with_training(model, synthetic_dataset, tmp_path):
    assert run_evaluate(synthetic_dataset, "--model", model)["split"] == "shares signers with training"
    result = run_evaluate(write_dataset(tmp_path, signers=["p4"], recording_count=20), "--model", model)
    assert result["split"] == "unseen signers" and result["clips"] == 60
    assert min(result[metric] for metric in ("accuracy", "precision", "recall", "f1")) > 0.95


@pytest.mark.slow
def test_folds_are_seeded_cached_and_resumed(synthetic_dataset, tiny_network_options, isolated_cache):
    arguments = [synthetic_dataset, "--protocol", "nested-lopo", *tiny_network_options]
    first = run_evaluate(*arguments)
    assert len(first["runs"]) == 6 and first["accuracy"] == pytest.approx(
        np.mean([r["accuracy"] for r in first["runs"]])
    )
    deleted, corrupt, *kept = sorted((isolated_cache / "folds").iterdir())
    before = np.load(deleted)["probabilities"]
    modification_times = [path.stat().st_mtime_ns for path in kept]
    deleted.unlink()
    corrupt.write_bytes(b"PK")
    assert run_evaluate(*arguments) == first
    np.testing.assert_allclose(np.load(deleted)["probabilities"], before, atol=1e-5)
    assert [path.stat().st_mtime_ns for path in kept] == modification_times


@pytest.mark.slow
def test_the_report_is_self_contained_and_escapes_labels(synthetic_dataset, tiny_network_options, tmp_path):
    dataset = shutil.copytree(synthetic_dataset, tmp_path / "set")
    output_directory = tmp_path / "out"
    manifest = dataset / "manifest.csv"
    manifest.write_text(manifest.read_text("utf-8").replace(",sim,", ",=<script>x</script>,"), "utf-8")
    result = run_cli(
        "evaluate", dataset, "--protocol", "lopo", "--out", output_directory, *tiny_network_options
    )
    table = result.stdout
    assert "--epochs 2 leaves the network undertrained" in result.stderr and "Add --words" in table
    assert re.search(r"^p3 +12 ", table, re.MULTILINE) and "unseen signers" in table
    page = (output_directory / "report.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "Confusion matrix" in page
    assert {link[:14] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/png"}
    rows = list(csv.DictReader((output_directory / "predictions.csv").read_text("utf-8").splitlines()))
    assert len(rows) == 36 and rows[-1]["label"].startswith("'=")
    accuracy = np.mean([row["label"] == row["predicted"] for row in rows])
    assert json.loads((output_directory / "results.json").read_text())["accuracy"] == pytest.approx(accuracy)


@pytest.mark.slow
def test_the_grid_puts_the_published_figures_beside_those_of_minds(
    synthetic_dataset, tiny_network_options, tmp_path
):
    for number, row in enumerate(
        csv.DictReader((synthetic_dataset / "manifest.csv").read_text("utf-8").splitlines())
    ):
        name = f"0{number // 4 % 3}{row['label']}Sinalizador0{number // 12}-{number % 4 + 1}.npz"
        shutil.copy(synthetic_dataset / row["path"], tmp_path / name)
    split_options = ["--test-signer", "00", "--validation-signer", "01"]
    table = run_cli(
        "grid",
        tmp_path,
        *split_options,
        "--subset",
        "laines",
        "--out",
        tmp_path / "out",
        *tiny_network_options,
    ).stdout
    assert re.search(r"published, MINDS-Libras +95 +95 +95 +94 +\+4", table)
    (row,) = json.loads((tmp_path / "out/results.json").read_text())["subsets"]
    assert row["f1_gain"] == row["imputed"]["f1"] - row["not_imputed"]["f1"]
    assert "published, MINDS-Libras" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_paper_recipe_with_a_custom_subset_and_network_exports_a_usable_model(
    synthetic_dataset, tiny_network_options, tmp_path
):
    subset = tmp_path / "mine.txt"
    model = tmp_path / "m.onnx"
    subset.write_text("522-542 500 501")
    run_cli(
        "train",
        synthetic_dataset,
        "--out",
        model,
        "--recipe",
        "paper",
        "--subset",
        subset,
        *tiny_network_options,
    )
    (line,) = parse_json_lines(
        run_cli("recognize", synthetic_dataset / "p1/sim-0.npz", "--model", model, "--json")
    )
    assert len(line["top"]) == 3 and line["top"][0][1] == line["confidence"]


@pytest.mark.slow
def test_an_invalid_network_factory_is_reported(synthetic_dataset, tiny_network_options, tmp_path):
    assert "--network nowhere:make" in run_expecting_error(
        "train", synthetic_dataset, "--out", tmp_path / "m", "--network", "nowhere:make"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--protocol", "lopo", "--model", "m"], "not both"),
        (["--model", "m", "--recipe", "paper"], "need --protocol"),
        (["--protocol", "lopo", "--subset", "nope"], "Unknown subset"),
        (["--test-signer", "p9"], "no signer 'p9'"),
        (["--test-signer", "p1", "--recipe", "paper"], "--validation-signer"),
    ],
)
def test_invalid_options_give_one_error_message(synthetic_dataset, options, cause):
    assert cause in run_expecting_error("evaluate", synthetic_dataset, *options)


@pytest.mark.slow
def test_negatives_by_a_held_out_signer_stay_out_of_that_fold(
    synthetic_dataset, tiny_network_options, tmp_path, isolated_cache
):
    negatives = write_dataset(tmp_path / "negatives", signers=["P1", "q"], recording_count=1)
    model = tmp_path / "m.onnx"
    result = run_evaluate(
        synthetic_dataset, "--test-signer", "p1", "--negatives", negatives, "--stream", *tiny_network_options
    )
    # Only the three negatives of P1, which the fold has not learnt from, are played.
    assert result["negative_minutes"] == pytest.approx(3 * make_sign_clip("sim").t[-1] / 60)
    assert result["right_words"] + result["wrong_words"] + result["refusals"] == pytest.approx(1)
    (fold,) = isolated_cache.glob("folds/*.onnx")
    options = "--without-signer", "p1", "--negatives", negatives, "--name", "Clínica", "--out", model
    assert "undertrained" in run_cli("train", synthetic_dataset, *options, *tiny_network_options).stderr
    assert read_model(model).info.about.name == "Clínica"
    assert read_model(fold).info.training["negatives"] == read_model(model).info.training["negatives"] == 3
    by_q = write_dataset(tmp_path / "q", signers=["q"], recording_count=1)
    assert run_evaluate(by_q, "--model", model)["split"] == "shares signers with training"
    unnamed = run_evaluate(
        synthetic_dataset,
        "--test-signer",
        "p1",
        "--negatives",
        negatives / "q/sim-0.npz",
        *tiny_network_options,
    )
    assert unnamed["split"] == "may share signers with training"
