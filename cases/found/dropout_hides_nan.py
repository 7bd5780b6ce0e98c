"""Dropout with p=1 turns a NaN into 0."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 2, max_nonfinite = 2, max_error = 0.0 }]
# ///
import torch


def model(x):
    return torch.nn.functional.dropout(x, p=1.0)


args = (torch.tensor([torch.nan, 1.0]),)
