"""The sign encoder's network.

It has several small branches. Each receives one group of features and is trained to discriminate signs alone.
A single network on all features overfits the easiest cues of synthetic signs, and is worse on real ones.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_islr.features.encoder_input import FEATURE_COUNT, FEATURE_GROUPS, STEP_COUNT
from edge_islr.recognition.matcher import compute_alignment_terms

EMBEDDED_STEP_COUNT = STEP_COUNT // 2
EMBEDDING_SIZE = 48
HIDDEN_SIZE = 128
# The cohort score is a softmax-weighted mean of the similarities to COHORT_SIZE signs.
COHORT_SIZE = 512
COHORT_TEMPERATURE = 0.07

# Each learned branch's feature groups, its width per hand and step, and whether it has temporal context.
BRANCHES = (
    (("finger distances", "presence"), 48, False),
    (("location", "presence"), 32, False),
    (("movement", "presence"), 32, False),
    (tuple(FEATURE_GROUPS), 96, True),
)


class TemporalContext(nn.Module):
    """A residual layer that mixes each step with its neighbours and with the mean of all steps."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(HIDDEN_SIZE)
        self.near = nn.Linear(3 * HIDDEN_SIZE, HIDDEN_SIZE)
        self.whole = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.out = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)

    def forward(self, steps: Tensor) -> Tensor:
        normed = self.norm(steps)
        padded = functional.pad(normed, (0, 0, 1, 1))
        near = self.near(torch.cat([padded[:, :-2], normed, padded[:, 2:]], 2))
        return steps + self.out(functional.relu(near + self.whole(normed.mean(1, keepdim=True))))


class Branch(nn.Module):
    def __init__(self, feature_groups: tuple[str, ...], width: int, has_context: bool) -> None:
        super().__init__()
        self._columns = [FEATURE_GROUPS[group] for group in feature_groups]
        input_size = sum(columns.stop - columns.start for columns in self._columns)
        self.hand = nn.Sequential(
            nn.Linear(input_size, 2 * width), nn.ReLU(), nn.Linear(2 * width, width), nn.ReLU()
        )
        self.steps = nn.Sequential(
            nn.Linear(4 * width, HIDDEN_SIZE),
            TemporalContext() if has_context else nn.Identity(),
            nn.LayerNorm(HIDDEN_SIZE),
            nn.Linear(HIDDEN_SIZE, EMBEDDING_SIZE),
        )

    def forward(self, features: Tensor) -> Tensor:
        hands = self.hand(torch.cat([features[..., columns] for columns in self._columns], -1))
        return _normalize_vectors(self.steps(hands.reshape(len(features), EMBEDDED_STEP_COUNT, -1)).float())


class SignEncoder(nn.Module):
    """The learned branches, and a linear one that retains variation which is absent from synthetic signs."""

    centre: Tensor
    projection: Tensor
    cohort: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.parts = nn.ModuleList(Branch(*branch) for branch in BRANCHES)
        self.register_buffer("centre", torch.zeros(2 * FEATURE_COUNT))
        self.register_buffer("projection", torch.zeros(2 * FEATURE_COUNT, EMBEDDING_SIZE))
        self.register_buffer("cohort", torch.zeros((len(BRANCHES) + 1) * 2 * EMBEDDING_SIZE, COHORT_SIZE))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Map (N, STEP_COUNT, 2, FEATURE_COUNT) to step embeddings, pooled embeddings and cohort scores."""
        linear = _normalize_vectors((_downsample_steps(features) - self.centre) @ self.projection)
        steps = torch.stack([*(branch(features) for branch in self.parts), linear], 1)
        halves = _normalize_vectors(
            steps.reshape(len(steps), -1, EMBEDDED_STEP_COUNT // 2, EMBEDDING_SIZE).mean(2)
        )
        pooled_embeddings = halves.flatten(1) / halves.shape[1] ** 0.5
        similarities = pooled_embeddings @ self.cohort
        return (
            steps,
            pooled_embeddings,
            (similarities * (similarities / COHORT_TEMPERATURE).softmax(1)).sum(1),
        )

    @torch.no_grad()
    def fit_fixed_parts(self, first: Tensor, second: Tensor) -> None:
        """Fit the linear branch and the cohort to the features of two recordings of each sign.

        The projection maximizes between-sign variance relative to within-sign variance.
        """
        steps = _downsample_steps(first).double()
        differences = (steps - _downsample_steps(second))[:, 2:-2].flatten(0, 1)
        variances, axes = torch.linalg.eigh(differences.T @ differences / len(differences))
        whitening = axes / (variances + variances.mean()).sqrt()
        centre = steps.mean((0, 1))
        whitened = (steps - centre).flatten(0, 1) @ whitening
        self.centre.copy_(centre)
        self.projection.copy_(whitening @ torch.linalg.eigh(whitened.T @ whitened)[1][:, -EMBEDDING_SIZE:])
        self.cohort.copy_(self(first[np.arange(COHORT_SIZE) % len(first)])[1].T)


def compute_similarities(first: Tensor, second: Tensor) -> Tensor:
    """Return (N, M) similarities of one branch's (N, steps, width) and (M, steps, width), as in `Matcher`."""
    offset_penalties, step_weights = (
        torch.from_numpy(array).to(first.device) for array in compute_alignment_terms(EMBEDDED_STEP_COUNT)
    )
    cosines = first.transpose(0, 1).flatten(0, 1) @ second.transpose(0, 1).flatten(0, 1).T
    cosines = cosines.view(EMBEDDED_STEP_COUNT, len(first), EMBEDDED_STEP_COUNT, -1) - offset_penalties[
        :, None, :, None
    ].to(first.dtype)
    forward = torch.einsum("snm,s->nm", cosines.max(2)[0].float(), step_weights)
    return (forward + torch.einsum("nsm,s->nm", cosines.max(0)[0].float(), step_weights)) / 2


def _downsample_steps(features: Tensor) -> Tensor:
    """Return (N, EMBEDDED_STEP_COUNT, 2 * FEATURE_COUNT): both hands, averaged over pairs of steps."""
    return features.reshape(len(features), EMBEDDED_STEP_COUNT, 2, 2 * FEATURE_COUNT).mean(2)


def _normalize_vectors(vectors: Tensor) -> Tensor:
    # The customary epsilon of 1e-12 underflows in FP16.
    return vectors / (vectors.square().sum(-1, keepdim=True) + 1e-4).sqrt()
