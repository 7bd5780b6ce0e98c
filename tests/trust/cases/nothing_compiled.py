"""The print makes Dynamo skip the frame, so the wrong backend is never tried."""

import _wrong
import torch

_wrong.outputs(lambda o: -o)


def model(x):
    for _ in range(1):
        print("step")
    return x.exp()


args = (torch.randn(4),)
