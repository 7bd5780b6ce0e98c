"""Before: one element of 1,000 is slightly off. Afterwards: all are NaN."""

import os

import _wrong
import torch

off = torch.zeros(1000)
off[0] = 0.01
_wrong.outputs(lambda o: o * float("nan") if os.path.exists("after") else o + off)


def model(x):
    return x.sin()


args = (torch.randn(1000),)
