"""An evolution strategy keeps its last population, so that it can undo a bad step."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198131"
# script = true
# modes = ["eager", "as_written"]
# devices = ["cpu"]
# ///
import math
from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Settings:
    population: int = 6
    observations: int = 4
    actions: int = 2
    states: int = 5
    generations: int = 3
    decay: float = 0.9
    noise: float = 0.2

    @property
    def genes(self):
        return self.observations * self.actions


class Normalizer(nn.Module):
    def __init__(self, samples):
        super().__init__()
        self.register_buffer("mean", samples.mean(0))
        self.register_buffer("std", samples.std(0) + 1e-3)

    def forward(self, states):
        return ((states - self.mean) / self.std).clamp(-3, 3)


class LinearPolicies(nn.Module):
    def __init__(self, settings, samples):
        super().__init__()
        self.shape = (settings.population, settings.observations, settings.actions)
        self.normalize = Normalizer(samples)

    def forward(self, genomes, states):
        return torch.tanh(self.normalize(states) @ genomes.view(self.shape))


class Reward(nn.Module):
    def __init__(self, effort=0.05):
        super().__init__()
        self.effort = effort

    def forward(self, states, actions):
        error = actions + states[:, :2]
        cost = error.square().sum(-1) + self.effort * actions.abs().sum(-1)
        return -cost.mean(-1)


class Strategy(nn.Module):
    def __init__(self, settings, samples):
        super().__init__()
        self.settings = settings
        self.policies = LinearPolicies(settings, samples)
        self.reward = Reward()

    def checkpoint(self, previous, genomes, start=0):
        previous[start:, :] = genomes[start:, :]  # At fault: copy_sees_later_update

    def regularize(self, genomes):
        genomes.mul_(self.settings.decay)  # At fault: copy_sees_later_update

    def forward(self, genomes, previous, noise, states):
        self.checkpoint(previous, genomes)
        self.regularize(genomes)
        trial = genomes + self.settings.noise * noise
        fitness = self.reward(states, self.policies(trial, states))
        advantage = (fitness - fitness.mean()) / (fitness.std() + 1e-6)
        return fitness, (advantage.unsqueeze(1) * noise).mean(0)


def pendulum_states(count):
    angle = (2 * torch.rand(count) - 1) * math.pi
    speed = torch.randn(count)
    return torch.stack([angle.sin(), speed, angle.cos(), speed.abs()], dim=1)


def main():
    settings = Settings()
    strategy = Strategy(settings, pendulum_states(32))
    step = torch.compile(strategy)
    genomes = torch.randn(settings.population, settings.genes)
    previous = torch.zeros_like(genomes)
    best = -math.inf
    for generation in range(settings.generations):
        states = pendulum_states(settings.states)
        fitness, direction = step(genomes, previous, torch.randn_like(genomes), states)
        score = fitness.mean().item()
        if score < best - 1.0:
            genomes.copy_(previous)
        else:
            genomes += 0.1 * direction
            best = max(best, score)
        print(f"generation {generation}: {score:.2f}")


if __name__ == "__main__":
    main()
