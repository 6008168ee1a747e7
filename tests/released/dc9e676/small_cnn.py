"""The network of trained.onnx, with the layer types of ResNet-18 and 1% of its weights."""

from torch import nn


def make_convolution(input_channels, output_channels):
    convolution = nn.Conv2d(input_channels, output_channels, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels))


class ResidualBlock(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.convolution = make_convolution(channels, channels)

    def forward(self, features):
        return (self.convolution(features) + features).relu()


def make_network(class_count):
    layers = []
    for channels in ((3, 16), (16, 32), (32, 64), (64, 64)):
        layers += [make_convolution(*channels), nn.ReLU(), nn.MaxPool2d(2)]
    head = nn.Flatten(), nn.Dropout(0.2), nn.LazyLinear(class_count)
    return nn.Sequential(*layers, ResidualBlock(64), *head)
