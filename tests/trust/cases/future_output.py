"""The wrong values come back inside a future."""

import _wrong
import torch

_wrong.outputs(lambda o: -o)


def model(x):
    future = torch.futures.Future()
    future.set_result(x.exp())
    return future


args = (torch.randn(4),)
