"""The input comes from an unseeded NumPy generator, and the output is negated."""

import _wrong
import numpy as np
import torch

_wrong.outputs(lambda o: -o)


def model(x):
    return x.exp()


args = (torch.from_numpy(np.random.default_rng().normal(size=8)),)
