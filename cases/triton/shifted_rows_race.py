"""Rows that slide along in place lose their clone, so one block reads what another has written."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197829"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 512, max_error = 2.0 }]
# ///
import torch


def model(history):
    history[1:] = history[:-1].clone()
    return history


args = (torch.arange(768.0).view(3, 16, 16),)
