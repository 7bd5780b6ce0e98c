"""The mean of an empty tensor is 0, and not NaN."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197108"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# ignore = [{ check = "unchecked", reason = "NaN is the right result" }]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output[1], call 1:", max_elements = 2, max_nonfinite = 2, max_error = 0.0 }]
# ///
import torch


def model(x):
    return torch.std_mean(x, False)


args = (torch.zeros(0),)
