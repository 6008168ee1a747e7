"""The paper's pipeline, as the baseline of speed.py. As a program, it classifies the video that it is given.

The network is untrained, which does not affect its run time.
"""

import sys
from functools import cache
from pathlib import Path

import torch

from edge_islr.core.clips import Clip
from edge_islr.core.config_file import load_config
from edge_islr.features.pipeline import encode_image, prepare_sequence
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr_train.training.network import ResNet18
from edge_islr_train.training.recipes import make_plan

FEATURE_SETTINGS = make_plan("paper").features


@cache
def load_network() -> ResNet18:
    return ResNet18(20, 224).eval()


@cache
def load_reader() -> ClipReader:
    return ClipReader(load_config(tracker="mediapipe"), face=True)


def classify_clip(clip: Clip) -> int:
    network = load_network()
    image = encode_image(prepare_sequence(clip, FEATURE_SETTINGS), FEATURE_SETTINGS)
    with torch.inference_mode():
        return int(network(torch.from_numpy(image[None]))[0].argmax())


def classify_video(path: Path) -> int:
    return classify_clip(load_reader().read_clip(path))


if __name__ == "__main__":
    classify_video(Path(sys.argv[1]))
