"""Trains the handshape network, and writes it as an ONNX file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from tqdm import trange

from edge_islr.core.skeleton import Array
from edge_islr.recognition.spelling.context import Alphabet
from edge_islr.recognition.spelling.features import WINDOW_OFFSETS, compute_features
from edge_islr.recognition.spelling.model import (
    BATCH_SIZE,
    METADATA_KEY,
    SHAPE_CHANGE,
    AlphabetInfo,
    HandshapeModelInfo,
)
from edge_islr.utils.files import write_atomically
from edge_islr_train.spelling.streams import UNLABELED, Stream, splice_stream
from edge_islr_train.spelling.synthesis import RecordedHands, generate_other_tokens
from edge_islr_train.spelling.tokens import Tokens, concatenate_tokens


@dataclass(frozen=True)
class TrainingParameters:
    hidden_sizes: tuple[int, ...] = (288, 192, 192)  # The file must stay under 1 MB.
    windows_per_character: int = 7  # In each batch.
    other_fraction: float = 0.25  # Tokens of other handshapes, relative to those of characters.
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    min_onset_probability: float = 0.1


TRAINING = TrainingParameters()


def train_handshape_model(
    tokens_by_character: Mapping[str, Tokens],
    recorded: RecordedHands,
    output_path: Path,
    step_count: int,
    seed: int,
    logit_biases: Mapping[str, float],
) -> HandshapeModelInfo:
    """Train on `tokens_by_character`. `recorded` adds examples of handshapes that are no character."""
    rng = np.random.default_rng([seed, 1])
    torch.manual_seed(seed)
    groups: dict[Alphabet, str] = {
        "letters": "".join(character for character in tokens_by_character if not character.isdecimal()),
        "digits": "".join(character for character in tokens_by_character if character.isdecimal()),
    }
    info = HandshapeModelInfo(
        alphabets={name: AlphabetInfo(characters=group) for name, group in groups.items() if group},
        training={"seed": seed, "steps": step_count, "recorded_hands": sum(map(len, recorded.values()))},
    )
    streams = {}
    for name, alphabet in info.alphabets.items():
        parts = [tokens_by_character[character] for character in alphabet.characters]
        other_count = round(TRAINING.other_fraction * sum(len(part.labels) for part in parts))
        parts.append(generate_other_tokens(other_count, recorded, rng))
        streams[name] = splice_stream(concatenate_tokens(parts), alphabet.characters, rng)
    network = _fit_network(info, streams, step_count, rng)
    *_, output_biases = network.parameters()
    for name, alphabet in info.alphabets.items():
        for index, character in enumerate(alphabet.characters, info.get_output_slice(name).start):
            output_biases[index] += logit_biases.get(character, 0)
            tokens = tokens_by_character[character]
            if tokens.is_moving.any():
                initial_poses = tokens.keyframes[tokens.is_moving, :1]
                alphabet.onsets[character] = _find_onsets(network, info, name, initial_poses)
    write_atomically(output_path, _export_network(network, info))
    return info


def _fit_network(
    info: HandshapeModelInfo, streams: Mapping[Alphabet, Stream], step_count: int, rng: np.random.Generator
) -> nn.Sequential:
    features = np.concatenate([compute_features(s.sample_windows(2000, rng)[0]) for s in streams.values()])
    mean = torch.from_numpy(features.mean(0))
    deviation = torch.from_numpy(features.std(0) + 0.05)
    network = nn.Sequential()
    width = len(mean)
    for hidden_size in TRAINING.hidden_sizes:
        network.extend([nn.Linear(width, hidden_size), nn.SiLU()])
        width = hidden_size
    network.append(nn.Linear(width, sum(alphabet.output_count for alphabet in info.alphabets.values())))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=TRAINING.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, TRAINING.learning_rate, step_count, pct_start=0.1
    )
    for _ in trange(step_count, desc="Training", unit="step", disable=None):
        batches = [
            stream.sample_windows(TRAINING.windows_per_character * info.alphabets[name].output_count, rng)
            for name, stream in streams.items()
        ]
        inputs = torch.from_numpy(compute_features(np.concatenate([windows for windows, _ in batches])))
        outputs = network((inputs - mean) / deviation).split([len(labels) for _, labels in batches])
        losses = [
            _compute_losses(logits[:, info.get_output_slice(name)], torch.from_numpy(labels))
            for name, logits, (_, labels) in zip(streams, outputs, batches, strict=True)
        ]
        optimizer.zero_grad()
        torch.cat(losses).mean().backward()
        optimizer.step()
        schedule.step()
    network.requires_grad_(False)
    # Fold the standardisation into the first layer.
    weight, bias = network[0].parameters()
    weight.div_(deviation)
    bias.sub_(weight @ mean)
    return network


def _compute_losses(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return each window's loss, from one alphabet's outputs and the (N, 3) labels of a `Stream`."""
    class_losses = nn.functional.cross_entropy(
        logits[:, :SHAPE_CHANGE], labels[:, 0], ignore_index=UNLABELED, reduction="none"
    )
    flags = labels[:, SHAPE_CHANGE:]
    flag_losses = nn.functional.binary_cross_entropy_with_logits(
        logits[:, SHAPE_CHANGE:], flags.float(), weight=(flags != UNLABELED).float(), reduction="none"
    )
    return class_losses + flag_losses.sum(1)


def _find_onsets(network: nn.Sequential, info: HandshapeModelInfo, name: Alphabet, poses: Array) -> str:
    """Return the characters that the network reads in the (N, 1, 21) `poses`, when they are held."""
    features = compute_features(np.repeat(poses, len(WINDOW_OFFSETS), axis=1))
    logits = network(torch.from_numpy(features))[:, info.get_output_slice(name)]
    probabilities = logits[:, :SHAPE_CHANGE].softmax(1).mean(0)[:-1].tolist()
    return "".join(
        character
        for character, probability in zip(info.alphabets[name].characters, probabilities, strict=True)
        if probability > TRAINING.min_onset_probability
    )


def _export_network(network: nn.Sequential, info: HandshapeModelInfo) -> bytes:
    nodes = []
    for index, layer in enumerate(network):
        source = f"x{index}"
        target = f"x{index + 1}"
        if isinstance(layer, nn.Linear):
            nodes.append(
                helper.make_node("Gemm", [source, f"{index}.weight", f"{index}.bias"], [target], transB=1)
            )
        else:
            nodes.append(helper.make_node("Sigmoid", [source], [f"gate{index}"]))
            nodes.append(helper.make_node("Mul", [source, f"gate{index}"], [target]))
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    graph = helper.make_graph(
        nodes,
        "handshapes",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, [BATCH_SIZE, weights["0.weight"].shape[1]])],
        [
            helper.make_tensor_value_info(
                target, TensorProto.FLOAT, [BATCH_SIZE, len(weights[f"{index}.bias"])]
            )
        ],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {METADATA_KEY: info.model_dump_json()})
    return model.SerializeToString()
