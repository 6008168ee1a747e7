"""Sensitivity of the `edge` recipe to the tracker, the framing, the dominant hand and the frame rate.

./dev bench robustness DATA FAST_CLIPS

FAST_CLIPS is arsl10 as `extract` writes it. Each signer is left out in turn, once for each tracker. That
model is tested on the other tracker's clips, and on transformed copies of its own tracker's.
"""

from collections import Counter, defaultdict

from agreement import measure_hand_agreement
from common import (
    ARSL,
    PathArgument,
    load_classifier,
    load_examples,
    print_table,
    run_benchmark,
    split_signers,
    train_signer_folds,
)
from edge_islr.core.clips import load_clip
from transforms import TRANSFORMS


def main(data: PathArgument, fast_clips: PathArgument) -> None:
    directories = {"fast": fast_clips, "stock": data / ARSL}
    error_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for tracker, other in (("fast", "stock"), ("stock", "fast")):
        for model, test_set in train_signer_folds(directories[tracker]):
            classifier = load_classifier(model)
            signer = test_set[0].signer
            clips = [(example.label, load_clip(example.sample.path)) for example in test_set]
            conditions = {
                f"{other}'s clips": [
                    (e.label, e.load_clip()) for e in load_examples(directories[other]) if e.signer == signer
                ],
                **{
                    name: [(label, transform(clip)) for label, clip in clips]
                    for name, transform in TRANSFORMS.items()
                },
            }
            for name, pairs in conditions.items():
                error_counts[f"{tracker} / {name}"][signer] = sum(
                    classifier.classify_clip(clip).best != label for label, clip in pairs
                )
    rows = (
        [
            name,
            f"{1 - counts.total() / len(load_examples(fast_clips)):.1%}",
            *(sum(counts[signer] for signer in group) for group in split_signers(counts)[1:]),
            " ".join(map(str, counts.values())),
        ]
        for name, counts in error_counts.items()
    )
    print_table(["Trained on / tested on", "Accuracy", "Errors, development", "Held out", "By signer"], rows)
    clip_pairs = (
        (e.load_clip(), load_clip(directories["stock"] / e.name)) for e in load_examples(fast_clips)
    )
    print("Hand agreement with stock:", measure_hand_agreement(clip_pairs))


if __name__ == "__main__":
    run_benchmark(main)
