"""An expanded result is written out in full, where eager's has a stride of 0."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "strides", match = "output, call 1: eager strides (1, 0, 5), compiled strides (5, 1, 25)" }]
# ///
import torch


def model(x):
    return torch.broadcast_to((x > 0).to(x.dtype), (5, 5, 5))


args = (torch.ones(1, 5, 5).movedim(-1, 0),)
