"""The training loop, for both recipes."""

import copy
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from edge_islr.core.skeleton import Array
from edge_islr.datasets.examples import Example
from edge_islr.features.pipeline import encode_image
from edge_islr.features.settings import LandmarkSequence
from edge_islr.utils.errors import Failure
from edge_islr_train.training.batches import BatchSampler
from edge_islr_train.training.network import build_network
from edge_islr_train.training.recipes import TrainingPlan

INFERENCE_BATCH_SIZE = 32


def train_network(
    plan: TrainingPlan,
    labels: Sequence[str],
    train: Sequence[Example],
    validation: Sequence[Example],
    *,
    progress: bool = False,
) -> nn.Module:
    """Train a network, on the GPU if there is one, and return it in evaluation mode."""
    recipe = plan.recipe
    device = select_device()
    torch.manual_seed(plan.seed)
    rng = np.random.default_rng(plan.seed)
    batches = BatchSampler(plan, labels, train)
    network = build_network(
        plan.network, batches.class_count, encode_image(train[0].motion, plan.features).shape
    )
    network.to(device).to(memory_format=torch.channels_last)
    batch_offsets = plan.get_batch_offsets(len(train))
    epoch_count = plan.compute_epoch_count(len(train))
    optimizer, scheduler = _build_optimizer(plan, network, epoch_count * len(batch_offsets))
    early_stopping = _EarlyStopping(recipe.early_stopping_epochs) if recipe.early_stopping_epochs else None
    use_bfloat16 = has_bfloat16(device)
    validation_targets = torch.tensor([labels.index(e.label) for e in validation if early_stopping])

    for _ in tqdm(range(epoch_count), "training", unit="epoch", disable=not progress):
        network.train()
        order = rng.permutation(len(train))
        for batch in (order[start : start + recipe.batch_size] for start in batch_offsets):
            sequences, target_mask = batches.sample_batch(batch, rng)
            with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
                logits, _ = network(_encode_images(sequences, plan))
            loss = _compute_loss(
                logits.float(), torch.from_numpy(target_mask).to(device), recipe.label_smoothing
            )
            if not loss.isfinite():
                raise Failure("Training diverged: the loss is not finite. Check the network and the clips.")
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if scheduler:
                scheduler.step()
        if early_stopping and early_stopping.should_stop(
            network, _compute_example_logits(network, plan, validation), validation_targets
        ):
            break
    if early_stopping:
        network.load_state_dict(early_stopping.best_weights)
    return network.eval()


def predict_probabilities(network: nn.Module, plan: TrainingPlan, examples: Sequence[Example]) -> Array:
    """Return the network's (examples, labels) probabilities."""
    logits = _compute_example_logits(network, plan, examples)
    sign_logits = logits[:, :-1] if plan.recipe.background_count else logits
    return sign_logits.softmax(1).numpy()


def _compute_loss(logits: Tensor, target_mask: Tensor, smoothing: float) -> Tensor:
    """Cross entropy with label smoothing. `target_mask` may accept several classes for one example."""
    log_probabilities = logits.log_softmax(1)
    return -(
        (1 - smoothing) * log_probabilities.masked_fill(~target_mask, -math.inf).logsumexp(1)
        + smoothing * log_probabilities.mean(1)
    ).mean()


class _EarlyStopping:
    """Stops on the validation loss, and keeps the weights of the earliest epoch with the best accuracy."""

    def __init__(self, max_stale_epochs: int) -> None:
        self._max_stale_epochs = max_stale_epochs
        self._losses: list[float] = []
        self._best_correct_count = -1
        self.best_weights: dict[str, Tensor] = {}

    def should_stop(self, network: nn.Module, logits: Tensor, targets: Tensor) -> bool:
        correct_count = int((logits.argmax(1) == targets).sum())
        if correct_count > self._best_correct_count:
            self._best_correct_count = correct_count
            self.best_weights = copy.deepcopy(network.state_dict())
        self._losses.append(float(nn.functional.cross_entropy(logits, targets)))
        return len(self._losses) - 1 - int(np.argmin(self._losses)) >= self._max_stale_epochs


def _build_optimizer(
    plan: TrainingPlan, network: nn.Module, step_count: int
) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler | None]:
    recipe = plan.recipe
    optimizer_class = torch.optim.AdamW if recipe.one_cycle else torch.optim.Adam
    optimizer = optimizer_class(
        network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    if not recipe.one_cycle:
        return optimizer, None
    return optimizer, torch.optim.lr_scheduler.OneCycleLR(
        optimizer, recipe.learning_rate, total_steps=max(step_count, 4)
    )


@torch.no_grad()
def compute_logits(network: nn.Module, plan: TrainingPlan, sequences: Sequence[LandmarkSequence]) -> Array:
    network.eval()
    batches = (
        sequences[start : start + INFERENCE_BATCH_SIZE]
        for start in range(0, len(sequences), INFERENCE_BATCH_SIZE)
    )
    return torch.cat([network(_encode_images(batch, plan))[0] for batch in batches]).cpu().numpy()


def _compute_example_logits(network: nn.Module, plan: TrainingPlan, examples: Sequence[Example]) -> Tensor:
    return torch.from_numpy(compute_logits(network, plan, [example.motion for example in examples]))


def _encode_images(sequences: Iterable[LandmarkSequence], plan: TrainingPlan) -> Tensor:
    images = torch.from_numpy(np.stack([encode_image(sequence, plan.features) for sequence in sequences]))
    return images.to(select_device(), memory_format=torch.channels_last)


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
