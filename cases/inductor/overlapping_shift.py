"""Sliding a tensor's rows along in place smears the first row, because the protective clone is optimised away."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197829"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# known = [{ mode = "compile.inductor", device = "cpu", torch = ">=2.3,<2.16", check = "values", match = "output, call 1:", max_elements = 48, max_error = 2.0 }]
# ///
import torch


def model(history):
    older = history[:-1].clone()
    history[1:] = older
    return history


args = (torch.arange(40.0).reshape(5, 8),)
