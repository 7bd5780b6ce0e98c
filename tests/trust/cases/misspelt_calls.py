"""The bug shows in the second call, but calls is misspelt."""

import _wrong
import torch

_wrong.outputs(lambda o: o.clamp(max=10))


def model(x):
    return x * 2


args = (torch.ones(2),)
call = [(torch.ones(2),), (torch.full((2,), 50.0),)]
