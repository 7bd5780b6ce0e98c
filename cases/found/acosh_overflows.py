"""The acosh of a huge float64 is infinite in vector code."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198134"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 32, max_nonfinite = 32, max_error = 0.0 }]
# ///
import torch


def model(x):
    return torch.acosh(x)


args = (torch.full((16,), 9e307, dtype=torch.float64),)
