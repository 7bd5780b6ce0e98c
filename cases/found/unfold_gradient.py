"""The gradient through overlapping windows of an intermediate result is wrong."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "gradients", match = "gradient of args[0], call 1:", max_elements = 6, max_error = 3.0 }]
# ///
import torch


def model(x):
    return (x * 2).unfold(0, 3, 1)


args = (torch.ones(5, requires_grad=True),)
