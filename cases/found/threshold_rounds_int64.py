"""Threshold sends an int64 through a float, so the largest one becomes the smallest."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 2, max_error = 4.0 }]
# ///
import torch


def model(x):
    return torch.nn.functional.threshold(x, 2.0, 1.0)


args = (torch.tensor([2**63 - 1]),)
