"""Before: the count is off by one. Afterwards: the gradients of the other, correct output are all zero too."""

import os

import torch


@torch._dynamo.register_backend
def wrong(gm, _):
    def run(*inputs):
        y, count = gm(*inputs)
        return (y.detach() + 0 * y if os.path.exists("after") else y), count + 1

    return run


def model(x):
    return x.sin(), (x > 0).sum()


args = (torch.randn(4, requires_grad=True),)
