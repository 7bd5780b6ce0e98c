"""The standard deviation of tiny numbers is 0."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197089"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 2, max_error = 2.0 }]
# ///
import torch


def model(x):
    return torch.std(x)


args = (torch.tensor([3e-39, 1e-38]),)
