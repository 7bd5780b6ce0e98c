"""A backend that gives a wrong result every other time, as a race would."""

import pathlib

import torch

FLAG = pathlib.Path("was_wrong.flag")


@torch._dynamo.register_backend
def racy(gm, _):
    if FLAG.exists():
        FLAG.unlink()
        return gm
    FLAG.touch()
    return lambda *inputs: [out + 1 for out in gm(*inputs)]


def model(x):
    return x * 2


args = (torch.ones(2),)
