"""Eager raises the error that the program wrote. The compiled run fails earlier, for another reason."""

# /// script
# [tool.torchcase]
# expect = { raises = "RuntimeError" }
# ///
import torch


@torch._dynamo.register_backend
def wrong(gm, _):
    def run(*inputs):
        raise RuntimeError("buffer was freed")

    return run


def model(x):
    if x.sum() < 0:
        raise RuntimeError("the weights must sum to a positive number")
    return x / x.sum()


args = (-torch.ones(4),)
