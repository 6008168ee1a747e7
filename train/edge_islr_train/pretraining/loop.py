"""Contrastive training of the encoder, with the Muon optimizer."""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from edge_islr.utils.errors import Failure
from edge_islr.utils.files import has_valid_checksum, write_with_checksum
from edge_islr_train.pretraining.batches import SIGNS_PER_BATCH, PairBatchSampler
from edge_islr_train.pretraining.network import SignEncoder, compute_similarities
from edge_islr_train.training.loop import has_bfloat16, select_device

TEMPERATURE = 0.05
MATRIX_LEARNING_RATE = 0.02
VECTOR_LEARNING_RATE = 0.002
WEIGHT_DECAY = 0.05
MOMENTUM = 0.9
WARM_UP_STEPS = 30
CHECKPOINT_INTERVAL_STEPS = 100


def train_encoder(
    batches: PairBatchSampler, step_count: int, seed: int, checkpoint_path: Path
) -> SignEncoder:
    """Resume from `checkpoint_path` if it is valid. The result equals that of an uninterrupted run."""
    torch.manual_seed(seed)
    device = select_device()
    network = SignEncoder().to(device)
    use_bfloat16 = has_bfloat16(device)
    weights = dict(network.named_parameters())
    momenta = {name: torch.zeros_like(weight) for name, weight in weights.items()}
    state = weights | {f"momentum.{name}": m for name, m in momenta.items()} | {"step": torch.tensor(0)}
    if has_valid_checksum(checkpoint_path):
        for name, saved in safetensors.torch.load(checkpoint_path.read_bytes()).items():
            state[name].data.copy_(saved)
    first_step = int(state["step"])
    for step in tqdm(
        range(first_step, step_count), "pretraining", step_count, initial=first_step, unit="step"
    ):
        features = torch.from_numpy(batches.sample_batch(np.random.default_rng([seed, 1, step]))).to(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
            embeddings = [part(features) for part in network.parts]
        scores = [
            compute_similarities(*(part.bfloat16() if use_bfloat16 else part).tensor_split([SIGNS_PER_BATCH]))
            for part in embeddings
        ]
        loss = torch.stack(
            [
                *map(_compute_contrastive_loss, scores),
                _compute_contrastive_loss(torch.stack(scores).sum(0) / len(scores) ** 0.5),
            ]
        ).sum()
        if not loss.isfinite():
            raise Failure("Pretraining diverged: the loss is not finite. Check the data sets.")
        network.zero_grad()
        loss.backward()
        for name, weight in weights.items():
            _apply_muon_step(weight, momenta[name], min((step + 1) / WARM_UP_STEPS, 1 - step / step_count))
        state["step"] += 1
        if (step + 1) % min(CHECKPOINT_INTERVAL_STEPS, max(step_count // 4, 1)) == 0:
            write_with_checksum(
                checkpoint_path, safetensors.torch.save({k: v.detach().cpu() for k, v in state.items()})
            )
    return network.cpu().eval()


def _compute_contrastive_loss(scores: Tensor) -> Tensor:
    """Symmetric InfoNCE loss. The diagonal of `scores` holds the positives; extra columns are negatives."""
    logits = scores / TEMPERATURE
    targets = torch.arange(len(scores), device=scores.device)
    return (
        functional.cross_entropy(logits, targets)
        + functional.cross_entropy(logits.T[:SIGNS_PER_BATCH], targets)
    ) / 2


@torch.no_grad()
def _apply_muon_step(weight: Tensor, momentum: Tensor, schedule_factor: float) -> None:
    """Update `weight` and `momentum` in place. Muon needs about half as many steps as AdamW here."""
    assert weight.grad is not None
    momentum.lerp_(weight.grad, 1 - MOMENTUM)
    direction = weight.grad.lerp(momentum, MOMENTUM)
    if weight.ndim == 1:
        weight -= (
            schedule_factor * VECTOR_LEARNING_RATE * direction / (direction.square().mean().sqrt() + 1e-12)
        )
        return
    is_tall = weight.shape[0] > weight.shape[1]
    matrix = (direction.T if is_tall else direction) / (direction.norm() + 1e-7)
    for _ in range(5):  # These Newton-Schulz steps bring all singular values near 1.
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    weight *= 1 - schedule_factor * MATRIX_LEARNING_RATE * WEIGHT_DECAY
    weight -= (
        schedule_factor
        * MATRIX_LEARNING_RATE
        * max(weight.shape[0] / weight.shape[1], 1) ** 0.5
        * (matrix.T if is_tall else matrix)
    )
