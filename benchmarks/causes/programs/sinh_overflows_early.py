"""A surrogate for wave loads on a pile starts from linear wave theory."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#183763"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# grad = false
# ///
import math
from dataclasses import dataclass

import torch
from torch import nn

GRAVITY = 9.81
DENSITY = 1025.0
# The hyperbolic sine of this still fits in float32.
DEEPEST = 89.0


@dataclass(frozen=True)
class Pile:
    diameter: float = 1.2
    drag: float = 1.0
    inertia: float = 2.0
    gauge_depth: float = 1.5

    @property
    def area(self):
        return math.pi * self.diameter**2 / 4


def wave_number(omega, depth, iterations=2):
    deep = omega.square() / GRAVITY
    k = deep / torch.tanh(deep * depth).sqrt()
    for _ in range(iterations):
        k = 0.5 * (k + deep / torch.tanh(k * depth))
    return k


class Kinematics(nn.Module):
    def __init__(self, pile):
        super().__init__()
        self.below = pile.gauge_depth

    def attenuation(self, k, depth):
        relative = (k * depth).clamp(max=DEEPEST)
        above_bed = relative - k * self.below
        profile = 0.5 * (above_bed.exp() + (-above_bed).exp())
        return profile / torch.sinh(relative)  # At fault: sinh_overflows_early

    def forward(self, height, period, depth):
        omega = 2 * math.pi / period
        k = wave_number(omega, depth)
        velocity = 0.5 * height * omega * self.attenuation(k, depth)
        return velocity, velocity * omega, k


class Morison(nn.Module):
    def __init__(self, pile):
        super().__init__()
        self.pile = pile

    def forward(self, velocity, acceleration):
        pile = self.pile
        drag = 0.5 * DENSITY * pile.drag * pile.diameter * velocity * velocity.abs()
        inertia = DENSITY * pile.inertia * pile.area * acceleration
        return (drag + inertia) / 1000


class Correction(nn.Module):
    def __init__(self, hidden=8):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, hidden), nn.Softplus(), nn.Linear(hidden, 1))

    def forward(self, *features):
        return 1 + 0.1 * torch.tanh(self.net(torch.stack(features, dim=-1))).squeeze(-1)


class LoadModel(nn.Module):
    def __init__(self, pile):
        super().__init__()
        self.kinematics = Kinematics(pile)
        self.morison = Morison(pile)
        self.correction = Correction()

    def forward(self, height, period, depth):
        velocity, acceleration, k = self.kinematics(height, period, depth)
        load = self.morison(velocity, acceleration)
        return load * self.correction(k * height, height / depth, period / 10)


def sea_states(sites, count):
    depth = torch.tensor(list(sites.values())).repeat_interleave(count)
    period = torch.linspace(3.5, 9.0, count).repeat(len(sites))
    height = 0.03 * period.square() * (1 + 0.2 * torch.rand_like(period))
    return height, period, depth


SITES = {"harbour": 8.0, "shelf": 40.0, "fjord": 600.0}
model = LoadModel(Pile()).eval()
args = sea_states(SITES, 2)
