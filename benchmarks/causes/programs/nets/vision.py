"""Convolutional networks."""

import torch.nn.functional as F
from torch import nn

from .layers import make_norm


class ConvBlock(nn.Sequential):
    def __init__(self, inputs, outputs, stride=1, norm="batch"):
        super().__init__(
            nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
            make_norm(norm, outputs),
        )


class Residual(nn.Module):
    def __init__(self, inputs, outputs, norm):
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first = ConvBlock(inputs, outputs, stride, norm)
        self.second = ConvBlock(outputs, outputs, 1, norm)
        self.skip = nn.Identity() if stride == 1 else nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, x):
        return F.relu(self.second(F.relu(self.first(x))) + self.skip(x))


class ResNet(nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config.widths[0]
        self.stem = ConvBlock(config.in_channels, width, norm=config.norm)
        self.stages = nn.Sequential()
        for outputs in config.widths:
            self.stages.append(Residual(width, outputs, config.norm))
            width = outputs
        self.neck = make_norm(config.head_norm, width, spatial=False)
        self.classifier = nn.Linear(width, config.classes)

    def forward(self, images):
        features = self.stages(F.relu(self.stem(images)))
        embedding = self.neck(features.mean((2, 3)))
        return self.classifier(embedding), embedding
