"""The result of copysign takes the strides of the wrong argument."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198364"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "strides", match = "output, call 1: eager strides (2, 1), compiled strides (1, 2)" }]
# ///
import torch


def model(x, sign):
    return x.copysign(sign)


args = (
    torch.ones(2, 2),
    torch.ones(2, 2).mT,
)
