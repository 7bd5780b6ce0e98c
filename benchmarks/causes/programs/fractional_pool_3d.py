"""A classifier of lung nodules pools its CT volumes fractionally, with fixed regions."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# grad = false
# ///
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn


@dataclass
class ScanConfig:
    side: int = 7
    pooled_side: int = 4
    channels: int = 4
    batch: int = 2
    window: tuple = (-1000.0, 400.0)
    findings: tuple = ("benign", "indeterminate", "malignant")
    seed: int = 7


class Window(nn.Module):
    def __init__(self, low, high):
        super().__init__()
        self.low = low
        self.high = high

    def forward(self, hounsfield):
        clipped = hounsfield.clamp(self.low, self.high)
        return 2 * (clipped - self.low) / (self.high - self.low) - 1


class ChannelGate(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.reduce = nn.Linear(channels, channels // 2)
        self.restore = nn.Linear(channels // 2, channels)

    def forward(self, volume):
        summary = volume.mean((2, 3, 4))
        gate = torch.sigmoid(self.restore(F.relu(self.reduce(summary))))
        return volume * gate[:, :, None, None, None]


class Downsample(nn.Module):
    """Draws its regions once, so that a scan gets the same answer each time."""

    def __init__(self, config):
        super().__init__()
        generator = torch.Generator().manual_seed(config.seed)
        samples = torch.rand(config.batch, config.channels, 3, generator=generator)
        self.pool = nn.FractionalMaxPool3d(2, output_size=config.pooled_side, _random_samples=samples)

    def forward(self, volume):
        return self.pool(volume)  # At fault: fractional_pool_3d


class NoduleNet(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.window = Window(*config.window)
        self.stem = nn.Conv3d(1, config.channels, 3, padding=1)
        self.norm = nn.BatchNorm3d(config.channels)
        self.down = Downsample(config)
        self.gate = ChannelGate(config.channels)
        self.classifier = nn.Linear(config.channels * config.pooled_side**3, len(config.findings))

    def features(self, scans):
        volume = self.window(scans).unsqueeze(1)
        volume = F.leaky_relu(self.norm(self.stem(volume)), 0.1)
        return self.gate(self.down(volume))

    def forward(self, scans):
        return self.classifier(self.features(scans).flatten(1)).softmax(-1)


def phantom(side, radius):
    axis = torch.arange(side) - side // 2
    z, y, x = torch.meshgrid(axis, axis, axis, indexing="ij")
    inside = (x**2 + y**2 + z**2) <= radius**2
    tissue = torch.where(inside, 40.0, -800.0)
    return tissue + 60 * torch.randn(side, side, side)


def load_scans(config):
    scans = []
    for number in range(config.batch):
        scan = phantom(config.side, radius=1.5 + number)
        scans.append(scan.flip(0) if number % 2 else scan)
    return torch.stack(scans)


config = ScanConfig()
model = NoduleNet(config).eval()
args = (load_scans(config),)
