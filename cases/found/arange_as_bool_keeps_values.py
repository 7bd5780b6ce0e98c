"""An arange that is cast to bool still counts upwards."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 6, max_error = 5.0 }]
# ///
import torch


def model(x):
    return torch.arange(x.numel()).to(x.dtype).view(2, 3).sum(0)


args = (torch.ones(6, dtype=torch.bool),)
