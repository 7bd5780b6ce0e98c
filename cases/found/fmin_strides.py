"""The result of a broadcast fmin has other strides than in eager."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "strides", match = "output, call 1: eager strides (1, 2, 4), compiled strides (1, 4, 2)" }]
# ///
import torch


def model(x, y):
    return torch.fmin(x, y)


args = (
    torch.ones(1, 2, 2).movedim(-1, 0),
    torch.ones(1, 2, 2),
)
