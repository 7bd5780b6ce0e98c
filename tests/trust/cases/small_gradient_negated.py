"""A policy gradient with a mean loss. The compiled gradient has the wrong sign."""

import _wrong
import torch

_wrong.outputs(lambda o: 2 * o.detach() - o)  # same value, negated gradient


def model(mean):
    action = torch.normal(mean.detach(), 1.0)
    return -((action - mean) ** 2) / 2


def loss(log_prob):
    return log_prob.mean()


args = (torch.zeros(512, 8, requires_grad=True),)
