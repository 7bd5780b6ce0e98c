"""Position encodings."""

import math

import torch
from torch import nn


class LearnedPositions(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(config.max_length, config.width))

    def forward(self, x):
        return x + self.table[: x.size(1)]


class SinusoidalPositions(nn.Module):
    """Builds its table on first use, in the dtype of the input."""

    def __init__(self, config):
        super().__init__()
        self.max_length = config.max_length
        self.width = config.width
        self.register_buffer("table", None)

    def build(self, like):
        steps = torch.arange(self.max_length, dtype=like.dtype).unsqueeze(1)
        rates = torch.exp(torch.arange(0, self.width, 2) * (-math.log(10000.0) / self.width))
        angles = steps * rates
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)

    def forward(self, x):
        if self.table is None:
            self.table = self.build(x)
        return x + self.table[: x.size(1)]


def make_positions(config):
    kinds = {"learned": LearnedPositions, "sinusoidal": SinusoidalPositions}
    return kinds[config.positions](config)
