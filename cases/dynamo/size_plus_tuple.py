"""Appending a tuple to a torch.Size gives a plain tuple."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#154432"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# known = [{ mode = "compile.eager", torch = ">=2.1,<2.9", check = "type", match = "output[1], call 1: eager torch.Size, compiled tuple" }]
# ///
import torch


def model(v):
    return v * 2, v.shape + (4,)


args = (torch.ones(2, 3),)
