"""ResNet-18 with the paper's head, or a custom network from `--network`."""

import importlib
import os
import sys

import torch
from safetensors.torch import load
from torch import Tensor, nn

from edge_islr.utils.errors import BadInput, summarize_error
from edge_islr_train.training.imagenet import load_imagenet_weights

EMBEDDING_SIZE = 128


def _build_convolution(in_channels: int, out_channels: int, kernel_size: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False)


class _Block(nn.Module):
    """A residual block. Attribute names, here and in `_Trunk`, are those of the published weights."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.conv1, self.bn1 = (
            _build_convolution(in_channels, out_channels, 3, stride),
            nn.BatchNorm2d(out_channels),
        )
        self.conv2, self.bn2 = (
            _build_convolution(out_channels, out_channels, 3, 1),
            nn.BatchNorm2d(out_channels),
        )
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(
                _build_convolution(in_channels, out_channels, 1, stride), nn.BatchNorm2d(out_channels)
            )

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(hidden)) + self.downsample(x)).relu()


class _Trunk(nn.Sequential):
    STRIDE = 32

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _build_convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        for number, (in_channels, out_channels) in enumerate(
            [(64, 64), (64, 128), (128, 256), (256, 512)], 1
        ):
            self.add_module(
                f"layer{number}",
                nn.Sequential(_Block(in_channels, out_channels), _Block(out_channels, out_channels)),
            )

    def prune_padding_columns(self) -> None:
        """Remove the kernel columns of `layer4` that only multiply padding: over 40% of all weights.

        The layer reduces a feature map of width 2 to width 1. With the padding left in, PyTorch 2.13 computes
        that step incorrectly in bfloat16 on CPUs with AMX.
        """
        for layer in self.get_submodule("layer4").modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                width = layer.stride[1]
                layer.weight = nn.Parameter(layer.weight.detach()[..., 1 : 1 + width].clone())
                layer.kernel_size, layer.padding = (3, width), (1, 0)


class ResNet18(nn.Module):
    def __init__(self, class_count: int, image_width: int) -> None:
        super().__init__()
        self.trunk = _Trunk()
        weights = load(load_imagenet_weights())
        self.trunk.load_state_dict(
            {name: tensor for name, tensor in weights.items() if not name.startswith("fc.")}
        )
        if image_width == _Trunk.STRIDE:
            self.trunk.prune_padding_columns()
        self.embed = nn.Sequential(nn.BatchNorm1d(512), nn.Linear(512, EMBEDDING_SIZE))
        self.classify = nn.Sequential(nn.ReLU(), nn.Dropout(0.5), nn.Linear(EMBEDDING_SIZE, class_count))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(self.trunk(images).mean((2, 3)))
        return self.classify(embedding), embedding


class _CustomNetworkAdapter(nn.Module):
    """Wraps a custom network. If it returns only logits, they also serve as its embedding."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(images)
        return (output, output.clone()) if isinstance(output, Tensor) else output


def build_network(factory: str | None, class_count: int, image_shape: tuple[int, ...]) -> nn.Module:
    """Build a module from (N, 3, H, W) images to (N, class_count) logits and an (N, D) embedding."""
    if factory is None:
        return ResNet18(class_count, image_shape[-1])
    module, _, name = factory.partition(":")
    sys.path.append(os.getcwd())
    try:
        network = _CustomNetworkAdapter(getattr(importlib.import_module(module), name)(class_count)).eval()
        with torch.no_grad():
            logits, embedding = network(torch.zeros(2, *image_shape))
        if logits.shape != (2, class_count) or embedding.ndim != 2:
            raise ValueError(f"its outputs for 2 images are {list(logits.shape)} and {list(embedding.shape)}")
    except Exception as error:  # A custom factory can raise any exception.
        raise BadInput(
            f"--network {factory}: {summarize_error(error)}. Give module:factory, "
            "where factory(classes) returns "
            f"a torch module from (N, {', '.join(map(str, image_shape))}) images to (N, classes) logits."
        ) from error
    return network
