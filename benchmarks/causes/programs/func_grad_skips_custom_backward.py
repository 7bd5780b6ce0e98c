"""A quantized head adapts to each task in one inner step of meta-learning."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#193279"
# modes = ["eager", "compile.aot_eager"]
# devices = ["cpu"]
# ///
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from nets import MLP, RMSNorm
from nets.quant import RoundStraightThrough
from torch import nn


@dataclass
class Episode:
    ways: int = 3
    shots: int = 2
    features: int = 6
    noise: float = 0.3

    def sample(self):
        prototypes = torch.randn(self.ways, self.features)
        labels = torch.arange(self.ways).repeat(self.shots)
        support = prototypes[labels] + self.noise * torch.randn(len(labels), self.features)
        query = prototypes + self.noise * torch.randn_like(prototypes)
        return support, labels, query


class Backbone(nn.Module):
    def __init__(self, features, width):
        super().__init__()
        self.mlp = MLP([features, 12, width], activation="tanh")
        self.norm = RMSNorm(width)

    def forward(self, x):
        return self.norm(self.mlp(x))


class Learner(nn.Module):
    def __init__(self, episode, width=8, rate=8.0, bits=4):
        super().__init__()
        self.backbone = Backbone(episode.features, width)
        self.head = nn.Parameter(2 * torch.randn(episode.ways, width))
        self.rate = rate
        self.step = 1 / (2 ** (bits - 1) - 1)

    def classify(self, weight, features):
        return F.linear(features, RoundStraightThrough.apply(weight) * self.step)

    def adapt(self, features, labels):
        def inner_loss(weight):
            return F.cross_entropy(self.classify(weight, features), labels)

        return self.head - self.rate * torch.func.grad(inner_loss)(self.head)

    def forward(self, support, labels, query):
        weight = self.adapt(self.backbone(support), labels)
        return F.linear(self.backbone(query), weight).softmax(-1)


episode = Episode()
model = Learner(episode).requires_grad_(False)
args = episode.sample()
