"""`edge-islr`: the command table and top-level error handling."""

import io
import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from edge_islr.cli import (
    alphabet,
    build_engine,
    calibrate,
    client,
    datasets,
    demo,
    deployment,
    diagnostics,
    erase,
    evaluate,
    lexicon,
    model,
    recognize,
    research,
    run,
    teach,
    train,
)
from edge_islr.utils.errors import Failure, summarize_error
from edge_islr.utils.gc_tuning import raise_gc_threshold
from edge_islr.utils.logs import start_logging

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "run": run.run_daemon,
    "listen": client.print_events,
    "status": client.print_status,
    "reload": client.request_reload,
    "recognize": recognize.recognize_files,
    "profile": diagnostics.profile_pipeline,
    "record": datasets.record_dataset,
    "teach": teach.teach_signs,
    "erase": erase.erase_recordings,
    "extract": datasets.extract_landmarks,
    "train": train.train_classifier,
    "train-alphabet": alphabet.train_alphabet,
    "pretrain": research.pretrain_encoder,
    "evaluate": evaluate.run_evaluation,
    "grid": research.evaluate_grid,
    "calibrate": calibrate.calibrate_model,
    "build-engine": build_engine.build_engines,
    "doctor": diagnostics.run_diagnostics,
    "keys": deployment.generate_keys,
    "install-service": deployment.install_service,
    "install-model": deployment.install_model,
    "bundle": deployment.create_bundle,
}
EXTRAS = {
    "torch": "train",
    "huggingface_hub": "train",
    "safetensors": "train",
    "onnxscript": "train",
    "distributed": "cluster",
    "pose_format": "pose",
    "pyarrow": "parquet",
}
"""The extra that installs each optional module."""

app = typer.Typer(
    help="Recognises isolated signs from a camera and publishes them over ZeroMQ.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, command in COMMANDS.items():
    # Without `short_help`, the list of commands truncates each description.
    app.command(name, short_help=command.__doc__)(command)
app.add_typer(model.model_app, name="model")
app.add_typer(lexicon.lexicon_app, name="lexicon")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"edge-islr {version('edge-islr')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Declares the options that come before a command. Each acts through its own callback."""


def main() -> None:
    raise_gc_threshold()
    start_logging()
    # A label that the terminal cannot encode must not raise.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="edge-islr")
    except Failure as error:
        _exit_with_error(str(error), error.exit_code)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        extra = EXTRAS[error.name]
        _exit_with_error(
            f"This needs {error.name}. Install edge-islr with its `{extra}` extra: pip install '.[{extra}]'",
            1,
        )
    except OSError as error:
        _exit_with_error(f"{error.filename or 'System error'}: {summarize_error(error)}.", 1)


def _exit_with_error(message: str, exit_code: int) -> None:
    logging.getLogger(__name__).error("%s", message)
    sys.exit(exit_code)
