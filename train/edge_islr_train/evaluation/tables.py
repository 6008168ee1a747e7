"""Results as text rows, for the terminal and the HTML report."""

from collections.abc import Iterable, Sequence
from typing import Any

from edge_islr.utils.terminal import Rows
from edge_islr_train.evaluation.clip_scores import METRICS
from edge_islr_train.evaluation.word_scores import WORD_METRICS

TITLES = {
    "right_words": "Right words",
    "wrong_words": "Wrong words",
    "refusals": "Refusals",
    "accuracy": "Accuracy",
    "top5": "Top-5",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "false_words_per_minute": "False words",
}


def _format_percentages(scores: dict[str, Any], metrics: Sequence[str] = METRICS) -> list[str]:
    std = scores["std"] if len(scores.get("runs", ())) > 1 else None
    return [
        f"{100 * scores[m]:.1f}" + (f" ± {100 * std[m]:.1f}" if std else "") if m in scores else ""
        for m in metrics
    ]


def _list_word_metrics(summary: dict[str, Any]) -> list[str]:
    return [metric for metric in WORD_METRICS if metric in summary]


def format_caption(summary: dict[str, Any]) -> str:
    run_count = len(summary["runs"])
    std = f" Mean ± standard deviation over {run_count} runs." if run_count > 1 else ""
    description = f"Recipe {summary['recipe']}, {summary['method']}; {summary['split']}."
    return f"{description} Percent, macro averages.{std}"


def format_words_note(summary: dict[str, Any]) -> str:
    """Describe the thresholded results, which users get, as distinct from top-1 accuracy."""
    top_1_note = "Accuracy and the figures after it judge best guesses, also those that are refused."
    if not _list_word_metrics(summary):
        return f"{top_1_note} Add --words for what users would get."
    correct, wrong, rejected = (f"{summary[metric]:.1%}" for metric in WORD_METRICS)
    outside_note = _format_outside_note(summary["outside_clips"], summary["outside_words"])
    if not summary["clips"]:
        return f"No clip shows an expected sign.{outside_note}"
    signs = "signs" if summary["expect"] is None else "expected signs"
    return (
        f"Users would get the right word for {correct} of the {signs}, a wrong word for {wrong} and none for "
        f"{rejected}. The right word is given or suggested first for {summary['right_or_suggested']:.1%}."
        f"{outside_note} {top_1_note}"
    )


def format_stream_note(summary: dict[str, Any]) -> str:
    return (
        f"Events; {summary['split']}. Live, {summary['wrong_word_rate']:.1%} of the signs give a wrong word, "
        f"and the right word is given or suggested first for {summary['recall_with_suggestions']:.1%}."
        f"{_format_outside_note(summary['outside_signs'], summary['outside_word_rate'])}"
    )


def _format_outside_note(sign_count: int, word_rate: float | None) -> str:
    return (
        f" Of the {sign_count} signs that are not expected, {word_rate:.1%} give a word."
        if sign_count
        else ""
    )


def format_false_words_note(summary: dict[str, Any]) -> str:
    if summary.get("false_words_per_minute") is None:
        option = "--negatives" if summary["method"] == "model" else "--test-negatives"
        return f"False words were not measured. Name recordings with none of the signs with {option}."
    word_count = sum(summary["false_words"].values())
    return (
        f"False words: {summary['false_words_per_minute']:.2f} a minute "
        f"({word_count} in {summary['negative_minutes']:.1f} minutes of negatives). "
        f"Suggestions: {summary['false_suggestions_per_minute']:.2f} a minute."
    )


def _list_signer_scores(summary: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    return [*(item for item in summary["signers"].items() if item[0]), ("overall", summary)]


def _build_metric_rows(
    title: str, groups: Iterable[tuple[str, dict[str, Any]]], metrics: Sequence[str]
) -> Rows:
    return [
        [title, "Clips", *(TITLES[metric] for metric in metrics)],
        *([name, str(scores["clips"]), *_format_percentages(scores, metrics)] for name, scores in groups),
    ]


def build_signer_rows(summary: dict[str, Any]) -> Rows:
    metrics = [*_list_word_metrics(summary), "accuracy", "top5", *METRICS[1:]]
    return _build_metric_rows("Signer", _list_signer_scores(summary), metrics)


def build_stream_rows(summary: dict[str, Any]) -> Rows:
    def format_optional(value: float | None, format_spec: str) -> str:
        return "" if value is None else format(value, format_spec)

    titles = ["Signs", "Precision", "Recall", "F1", "WER", "False/h", "Hours", "Delay ms", "p95", "ECE"]
    return [
        ["Signer", *titles],
        *(
            [
                name,
                str(scores["signs"]),
                *(format_optional(scores[key], ".3f") for key in (*METRICS[1:], "word_error_rate")),
                format_optional(scores["false_events_per_hour"], ".1f"),
                format_optional(scores["hours"], ".2f"),
                *(format_optional(scores["delay_ms"][key], ".0f") for key in ("median", "p95")),
                format_optional(scores["calibration_error"], ".3f"),
            ]
            for name, scores in _list_signer_scores(summary)
        ),
    ]


def build_sign_rows(summary: dict[str, Any]) -> Rows:
    return _build_metric_rows("Sign", summary["signs"].items(), [*_list_word_metrics(summary), *METRICS[1:]])


def build_confusion_rows(summary: dict[str, Any]) -> Rows:
    return [
        ["Sign", "Taken for", "Clips"],
        *([pair["label"], pair["guess"], str(pair["clips"])] for pair in summary["confused"]),
    ]


def build_grid_rows(summary: dict[str, Any]) -> Rows:
    rows = [["Subset", *(TITLES[metric] for metric in METRICS), "F1 not imputed", "F1 gain"]]
    for row in summary["subsets"]:
        not_imputed = _format_percentages(row["not_imputed"], ("f1",))
        gain = f"{100 * row['f1_gain']:+.1f}"
        rows.append([row["subset"], *_format_percentages(row["imputed"]), *not_imputed, gain])
        if published := row["published"]:
            scores = [f"{100 * published[metric]:.0f}" for metric in METRICS]
            rows.append(
                [
                    f"  published, {summary['published_as']}",
                    *scores,
                    "",
                    f"{100 * published['f1_gain']:+.0f}",
                ]
            )
    return rows
