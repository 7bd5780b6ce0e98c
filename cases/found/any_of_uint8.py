"""`any` of a uint8 tensor is a bool, and not a uint8."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198081"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "dtype", match = "output, call 1: eager uint8, compiled bool", max_elements = 0 }]
# ///
import torch


def model(x):
    return torch.any(x)


args = (torch.ones(1, dtype=torch.uint8),)
