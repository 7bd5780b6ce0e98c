"""A patch transformer is exported to forecast electricity demand."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#163189"
# modes = ["eager", "export.nonstrict"]
# devices = ["cpu"]
# ///
import math

import nets
import torch
from torch import nn

HISTORY, HORIZON, PATCH = 24, 6, 4


class InstanceScale(nn.Module):
    def forward(self, series):
        mean = series.mean(1, keepdim=True)
        spread = series.std(1, keepdim=True) + 1e-5
        return (series - mean) / spread, mean, spread


class Forecaster(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.scale = InstanceScale()
        self.patches = nn.Linear(PATCH, config.width)
        self.encoder = nets.Encoder(config)
        self.head = nets.MLP([config.max_length * config.width, 16, HORIZON], activation="gelu")

    def forward(self, series):
        scaled, mean, spread = self.scale(series)
        tokens = self.patches(scaled.unflatten(1, (-1, PATCH)))
        return self.head(self.encoder(tokens).flatten(1)) * spread + mean


def demand(meters):
    hours = torch.arange(HISTORY, dtype=torch.float32)
    daily = torch.sin(2 * math.pi * hours / 24 + torch.rand(meters, 1))
    return 5 + 2 * daily + 0.2 * torch.randn(meters, HISTORY)


config = nets.TransformerConfig(max_length=HISTORY // PATCH, positions="sinusoidal")
model = Forecaster(config).eval()
args = (demand(3),)
