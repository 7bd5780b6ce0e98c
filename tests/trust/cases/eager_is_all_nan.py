"""Eager gives only NaN, by a slip in the inputs, so the doubled output cannot show."""

import _wrong
import torch

_wrong.outputs(lambda o: o * 2)


def model(x):
    return x.log().sum(1)


args = (torch.randn(4, 64),)
