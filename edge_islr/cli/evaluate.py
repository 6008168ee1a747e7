"""The `evaluate` command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from edge_islr.cli import options
from edge_islr.core.config_file import load_config
from edge_islr.utils.errors import BadInput
from edge_islr.utils.files import require_writable, write_atomically
from edge_islr.utils.terminal import format_table
from edge_islr_train.training.protocols import Protocol, resolve_protocol

# With `--stream`, these clip and negative metrics are reported with the event metrics.
STREAM_KEYS = (
    *("accuracy", "top5", "right_words", "wrong_words", "refusals", "method", "recipe", "split"),
    *("false_words_per_minute", "negative_minutes", "false_words", "false_suggestions_per_minute"),
    *("expect", "right_or_suggested", "suggestions", "outside_words", "outside_suggestions", "outside_clips"),
)


def run_evaluation(
    dataset: options.Dataset,
    model: options.Model = None,
    protocol: Annotated[
        Protocol | None, Option(help="Train and test, leaving one signer out at a time.")
    ] = None,
    test_signers: options.TestSigners = None,
    validation_signers: options.ValidationSigners = None,
    stream: Annotated[
        bool, Option("--stream", help="Score the daemon's events, not top-1 predictions.")
    ] = False,
    no_rests: Annotated[bool, Option("--no-rests", help="With --stream: remove the rests.")] = False,
    words: Annotated[
        bool, Option("--words", help="With a protocol: make each fold's model, and score its words too.")
    ] = False,
    expected_labels: Annotated[
        list[str] | None,
        Option("--expect", help="Score in the context of these labels, as for a subscriber. Repeatable."),
    ] = None,
    top_label_count: options.TopLabelCount = None,
    as_json: options.Json = False,
    output_directory: options.ResultsDirectory = None,
    recipe: options.Recipe = None,
    subset: options.Subset = None,
    no_impute: options.NoImpute = False,
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    network: options.Network = None,
    negatives: Annotated[
        list[Path] | None,
        Option(
            help="Recordings with none of the signs. A model's false words are counted on them, and a "
            "protocol trains on them. Repeatable."
        ),
    ] = None,
    test_negatives: Annotated[
        list[Path] | None, Option(help="Negatives that a protocol only counts false words on. Repeatable.")
    ] = None,
    tracker: options.Tracker = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    config: options.ConfigFile = None,
    backend: options.Backend = None,
) -> None:
    """Score a model on a data set, or a recipe on signers that it was not trained on."""
    from edge_islr.datasets.checks import validate_examples
    from edge_islr.datasets.examples import list_labels
    from edge_islr.datasets.loader import Loader
    from edge_islr.recognition.classifier import Classifier
    from edge_islr.recognition.context import resolve_context
    from edge_islr.utils.workers import Workers
    from edge_islr_train.evaluation import report, tables
    from edge_islr_train.evaluation.clip_evaluation import (
        align_labels,
        build_fold_evaluation_sets,
        evaluate_model,
        evaluate_recipe,
        with_word_scores,
    )
    from edge_islr_train.evaluation.stream_evaluation import (
        StreamOptions,
        play_streams,
        summarize_streams,
    )
    from edge_islr_train.evaluation.word_scores import EvaluationSet, compute_threshold_curve
    from edge_islr_train.training.recipes import make_plan

    folds = resolve_protocol(protocol, test_signers, validation_signers)
    if folds and model:
        raise BadInput("A protocol trains its own models. Give --model or --protocol, not both.")
    if not folds and (recipe or subset or no_impute or epochs or network):
        raise BadInput("Training options need --protocol: a model already has its settings.")
    if no_rests and not stream:
        raise BadInput("--no-rests needs --stream.")
    if output_directory:
        require_writable(output_directory / report.REPORT)
    settings = load_config(config, model=model, tracker=tracker, backend=backend)
    workers = Workers(jobs, cluster)
    # A protocol divides the clips by signer, in place of the data set's own splits.
    loader = Loader(
        dataset, settings, workers, purpose=None if folds else "scoring", top_label_count=top_label_count
    )
    if folds:
        plan = make_plan(
            recipe, subset=subset, impute=not no_impute, epochs=epochs, seed=seed, network=network
        )
        plan = plan.with_negatives(loader, negatives or [])
        examples = validate_examples(loader.load_examples(plan.features))
        negative_samples = loader.list_other_samples(test_negatives or [], plan.features)
        context = resolve_context(expected_labels or None, list_labels(examples))
        needs_models = words or stream or context or negatives or test_negatives
        evaluation_sets = (
            build_fold_evaluation_sets(plan, examples, folds, workers, negative_samples, context)
            if needs_models
            else []
        )
        result = evaluate_recipe(plan, examples, folds, workers)
        if evaluation_sets:
            result = with_word_scores(result, evaluation_sets, settings)
    else:
        classifier = Classifier(settings)
        context = resolve_context(expected_labels or None, classifier.labels)
        examples = align_labels(loader.load_examples(classifier.info.features), classifier.info, context)
        negative_samples = loader.list_other_samples(
            [*(negatives or []), *(test_negatives or [])], classifier.info.features
        )
        evaluation_sets = [EvaluationSet(classifier.path, examples, negative_samples, context)]
        result = evaluate_model(classifier, settings, evaluation_sets[0])
    summary = result.summary
    if output_directory:
        report.write_evaluation(
            result,
            compute_threshold_curve(evaluation_sets, settings) if evaluation_sets else [],
            output_directory,
        )
    if stream:
        runs = [
            (evaluation_set.model, [example.sample for example in evaluation_set.examples])
            for evaluation_set in evaluation_sets
        ]
        stream_results = play_streams(
            StreamOptions(settings, not no_rests, seed, context), runs, Workers(jobs)
        )
        summary = {key: summary[key] for key in STREAM_KEYS}
        summary |= summarize_streams(stream_results)
        text = f"{format_table(tables.build_stream_rows(summary))}\n{tables.format_stream_note(summary)}"
        if output_directory:
            write_atomically(output_directory / "stream.json", json.dumps(summary, indent=2).encode())
    else:
        text = f"{format_table(tables.build_signer_rows(summary))}\n{tables.format_caption(summary)}"
        text += f"\n{tables.format_words_note(summary)}"
    print(json.dumps(summary) if as_json else f"{text}\n{tables.format_false_words_note(summary)}")
    loader.skipped.exit_if_any()
