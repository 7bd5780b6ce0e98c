"""A snapshot written into one argument holds values the other argument only gets afterwards."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198131"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# known = [{ mode = "compile.inductor", torch = ">=2.3,<2.16", check = "inputs", match = "args[0], call 1:", max_elements = 12, max_error = 1.0 }]
# ///
import torch


def model(backup, weights):
    backup[0:, :] = weights[0:, :]
    weights.mul_(0.5)
    return weights.sum()


args = (torch.zeros(2, 3), torch.full((2, 3), 8.0))
