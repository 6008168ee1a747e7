"""Writes the demo avatar's trajectories, fitted to one signer's recordings:

python -m edge_islr_train.starter_motions DATASET SIGNER

Each is translated to the sign's median location over all signers, since a data set may lack shoulders.
"""

import json
import sys
from pathlib import Path

from edge_islr.avatar.fitting import compute_median_location, fit_trajectory_fields
from edge_islr.avatar.trajectories import STARTER_TRAJECTORIES_PATH
from edge_islr.core.config import Config
from edge_islr.datasets.examples import group_by_label
from edge_islr.datasets.loader import Loader
from edge_islr.utils.files import write_atomically
from edge_islr.utils.workers import Workers
from edge_islr_train.training.recipes import make_plan


def main(dataset: Path, signer: str) -> None:
    features = make_plan(subset="hands", impute=False).features
    examples = [e for e in Loader(dataset, Config(), Workers()).load_examples(features) if e.is_usable]
    lines = []
    for label, group in sorted(group_by_label(examples).items()):
        location = compute_median_location([example.motion for example in group])
        fields = fit_trajectory_fields([e.motion for e in group if e.signer == signer], location)
        lines.append(f"{json.dumps(label, ensure_ascii=False)}:{json.dumps(fields, separators=(',', ':'))}")
    write_atomically(STARTER_TRAJECTORIES_PATH, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
