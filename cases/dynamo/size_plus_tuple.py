"""Appending a tuple to a torch.Size gives a plain tuple."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#154432"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# ///
import torch


def model(v):
    return v * 2, v.shape + (4,)


args = (torch.ones(2, 3),)
