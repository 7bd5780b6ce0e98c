"""The atanh of -0.0 loses its sign."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198183"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 8, max_error = 0.0 }]
# ///
import torch


def model(x):
    return torch.atanh(x)


args = (torch.full((4,), -0.0),)
