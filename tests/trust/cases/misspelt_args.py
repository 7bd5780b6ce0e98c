"""args is spelt inputs."""

import _wrong
import torch

_wrong.outputs(lambda o: o + 1)


def model(x):
    return x * 2


inputs = (torch.ones(2),)
