"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_islr.core.config import BackendChoice, TrackerName
from edge_islr.features.settings import RecipeName

ConfigFile = Annotated[Path | None, Option("--config", help="A YAML config; flags override it.")]
Source = Annotated[
    str | None,
    Option(help="A camera (index, device, RTSP URL or pipeline), video, clip or `avatar`.  [default: 0]"),
]
Model = Annotated[
    Path | None, Option("--model", help="From `train` or `teach`.  [default: the starter model]")
]
Backend = Annotated[
    BackendChoice | None, Option("--backend", help="What runs the networks.  [default: auto]")
]
Tracker = Annotated[
    TrackerName | None,
    Option("--tracker", help="The built-in tracker, or MediaPipe Holistic.  [default: fast]"),
]
Publish = Annotated[
    str | None, Option("--publish", help="The daemon's endpoint.  [default: tcp://127.0.0.1:5570]")
]
ExpectedLabels = Annotated[
    list[str] | None, Option("--expect", help="Recognise in the context of these labels. Repeatable.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the planned steps, and change nothing.")]
JsonLines = Annotated[
    bool, Option("--jsonl", "--json", help="Print each message as a JSON object with a `topic`.")
]

KeepFace = Annotated[
    bool, Option("--keep-face", help="Also store the face mesh, which the `paper` recipe uses.")
]
Dataset = Annotated[Path, Argument(help="A manifest, a directory or one recording; see docs/data.md.")]
TopLabelCount = Annotated[
    int | None, Option("--commonest", min=1, help="Use only this many signs: those with the most recordings.")
]
Jobs = Annotated[int | None, Option("--jobs", min=1, max=256, help="Local processes.")]
Cluster = Annotated[
    str | None, Option("--cluster", help="A Dask scheduler's address, to run the work there.")
]
ResultsDirectory = Annotated[
    Path | None, Option("--out", help="A directory for results.json, predictions.csv and report.html.")
]

Name = Annotated[str | None, Option("--name", help="The model's name, for `model show`.")]
Version = Annotated[str | None, Option("--version", help="The model's version.")]
Licence = Annotated[str | None, Option("--licence", "--license", help="The model's licence.")]

Recipe = Annotated[RecipeName | None, Option("--recipe", help="Ours, or the paper's.  [default: edge]")]
Subset = Annotated[str | None, Option("--subset", help="A landmark subset's name, or a file of rows.")]
NoImpute = Annotated[bool, Option("--no-impute", help="Leave missing landmarks missing.")]
Epochs = Annotated[int | None, Option("--epochs", min=1, help="Instead of the recipe's own number.")]
Seed = Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="Of weights, batches and augmentation.")]
Network = Annotated[str | None, Option("--network", help="module:factory, instead of ResNet-18.")]
Negatives = Annotated[
    list[Path] | None, Option("--negatives", help="Recordings with none of the signs. Repeatable.")
]
ExcludedSigners = Annotated[
    list[str] | None, Option("--without-signer", help="Leave this signer out. Repeatable.")
]
TestSigners = Annotated[
    list[str] | None, Option("--test-signer", help="One fixed split, not a protocol. Repeatable.")
]
ValidationSigners = Annotated[
    list[str] | None, Option("--validation-signer", help="Of the fixed split. Repeatable.")
]
