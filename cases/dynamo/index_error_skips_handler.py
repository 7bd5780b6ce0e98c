"""An IndexError from a tensor op escapes the function's own except clause."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198192"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# ///
import torch


def model(v):
    try:
        return v.mean(dim=3)
    except IndexError:
        return v.mean()


args = (torch.ones(2, 2),)
