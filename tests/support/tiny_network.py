from torch import nn


def make(classes):
    return nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.LazyLinear(classes))
