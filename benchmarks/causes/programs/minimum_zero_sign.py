"""A warehouse robot limits its sideways speed, then turns towards where it is going."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#194347"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# grad = false
# ///
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import nn


@dataclass
class Robot:
    position: tuple
    goal: tuple
    lidar: list = field(default_factory=list)
    on_rail: bool = False


@dataclass
class Limits:
    top_speed: float = 1.5
    margin: float = 0.3
    braking: float = 2.0
    turn_gain: float = 0.4


class ScanEncoder(nn.Module):
    def __init__(self, beams, width):
        super().__init__()
        self.first = nn.Linear(beams, width)
        self.second = nn.Linear(width, width)

    def forward(self, scan):
        nearness = 1 / (1 + scan)
        return F.relu(self.second(F.relu(self.first(nearness))))


class Planner(nn.Module):
    def __init__(self, limits, beams=4, width=8):
        super().__init__()
        self.limits = limits
        self.scan = ScanEncoder(beams, width)
        self.throttle = nn.Linear(width + 2, 1)

    def forward(self, offset, scan):
        features = torch.cat([self.scan(scan), offset], dim=1)
        speed = torch.sigmoid(self.throttle(features)) * self.limits.top_speed
        return F.normalize(offset, dim=1) * speed


class SafetyFilter(nn.Module):
    def __init__(self, limits):
        super().__init__()
        self.limits = limits

    def stoppable(self, clearance):
        room = (clearance - self.limits.margin).clamp(min=0)
        return torch.sqrt(2 * self.limits.braking * room)

    def forward(self, velocity, scan, free):
        ahead, sideways = velocity.unbind(1)
        sideways = sideways * free
        allowed = self.stoppable(scan[:, 1])
        sideways = torch.minimum(sideways, allowed)  # At fault: minimum_zero_sign
        return ahead, sideways


class Controller(nn.Module):
    def __init__(self, limits):
        super().__init__()
        self.planner = Planner(limits)
        self.safety = SafetyFilter(limits)
        self.gain = limits.turn_gain

    def forward(self, offset, scan, free):
        ahead, sideways = self.safety(self.planner(offset, scan), scan, free)
        speed = torch.hypot(ahead, sideways)
        # The motor driver takes its direction from the sign bit.
        return {"speed": speed, "steering": self.gain * sideways}


def sense(fleet):
    position = torch.tensor([robot.position for robot in fleet])
    goal = torch.tensor([robot.goal for robot in fleet])
    scan = torch.tensor([robot.lidar for robot in fleet])
    free = torch.tensor([0.0 if robot.on_rail else 1.0 for robot in fleet])
    return goal - position, scan, free


fleet = [
    Robot((0.0, 0.0), (4.0, 1.0), [3.0, 2.5, 4.0, 1.2]),
    Robot((5.0, 2.0), (1.0, 1.5), [2.0, 0.2, 5.0, 0.9], on_rail=True),
    Robot((2.0, 6.0), (2.5, 9.0), [1.1, 0.6, 0.8, 3.0]),
]
model = Controller(Limits()).eval()
args = sense(fleet)
