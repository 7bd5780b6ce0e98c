"""A bad dim argument surfaces as a compiler error class rather than IndexError."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#184340"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# expect = { raises = "IndexError" }
# ///
import torch


def model(v):
    return v.softmax(dim=4)


args = (torch.ones(3),)
