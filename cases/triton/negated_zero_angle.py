"""Negating zero gives +0, so an angle that should be pi comes out as 0."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#185696"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 2, max_error = 2.0 }]
# ///
import torch


def model(rise, run):
    return torch.atan2(rise, run.neg())


args = (torch.tensor([0.0, 2.0, 0.0]), torch.tensor([0.0, 2.0, 7.0]))
