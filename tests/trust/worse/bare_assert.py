"""Before: one bare assert in the backend. Afterwards: that is fixed, and another one trips elsewhere."""

import os

import torch


def fuse(gm):
    assert os.path.exists("after")


def schedule(gm):
    assert len(gm.graph.nodes) == 0


@torch._dynamo.register_backend
def wrong(gm, _):
    fuse(gm)
    schedule(gm)
    return gm


def model(x):
    return x.sin()


args = (torch.ones(2),)
