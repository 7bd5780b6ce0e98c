"""A sensor denoiser takes the median of windows of any length."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197810"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# compile = { dynamic = true, fullgraph = true }
# grad = false
# ///
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

CONFIG = {
    "sensors": ["pressure", "flow", "temperature"],
    "hidden": 8,
    "blocks": 2,
    "threshold": 3.0,
}


class Report(NamedTuple):
    cleaned: torch.Tensor
    alarms: torch.Tensor


def middle(ordered):
    """The median of sorted rows: between two of them, if their number is even."""
    count = ordered.size(0)
    upper = ordered[count // 2]
    lower = ordered[count // 2 - 1]
    is_even = count % 2 == 0  # At fault: float_of_parity_fails
    gap = (lower - upper) * float(is_even)  # At fault: float_of_parity_fails
    return upper + gap / 2


class RobustScale(nn.Module):
    def __init__(self, floor=1e-2):
        super().__init__()
        self.floor = floor

    def forward(self, readings):
        center = middle(readings.sort(dim=0).values)
        spread = (readings - center).abs().mean(0).clamp(min=self.floor)
        return center, spread


class Bottleneck(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.squeeze = nn.Linear(width, width // 2)
        self.expand = nn.Linear(width // 2, width)

    def forward(self, x):
        return x + self.expand(F.elu(self.squeeze(self.norm(x))))


class Autoencoder(nn.Module):
    def __init__(self, sensors, hidden, blocks):
        super().__init__()
        self.encode = nn.Linear(sensors, hidden)
        self.blocks = nn.Sequential(*(Bottleneck(hidden) for _ in range(blocks)))
        self.decode = nn.Linear(hidden, sensors)

    def forward(self, x):
        return self.decode(self.blocks(self.encode(x)))


class Monitor(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.scale = RobustScale()
        self.net = Autoencoder(len(config["sensors"]), config["hidden"], config["blocks"])
        self.register_buffer("threshold", torch.tensor(config["threshold"]))

    def forward(self, readings):
        center, spread = self.scale(readings)
        scaled = (readings - center) / spread
        restored = self.net(scaled)
        alarms = (scaled - restored).abs() > self.threshold
        return Report(restored * spread + center, alarms.any(dim=1))


def parse(text):
    rows = []
    for line in text.strip().splitlines():
        _, *fields = line.split(",")
        if all(fields):
            rows.append([float(field) for field in fields])
    return torch.tensor(rows)


TELEMETRY = """
08:00,2.1,14.0,61.2
08:01,2.2,13.8,61.0
08:02,2.0,,61.3
08:03,2.3,14.4,60.8
08:04,7.9,14.1,61.5
08:05,2.1,13.7,61.9
08:06,2.2,13.9,62.4
"""

model = Monitor(CONFIG).eval()
args = (parse(TELEMETRY),)
