"""The gradient of CELU at NaN is finite."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.16", check = "gradients", match = "gradient of args[0], call 1:", max_elements = 2, max_nonfinite = 2, max_error = 0.0 }]
# ///
import torch


def model(x):
    return torch.nn.functional.celu(x, 2.0)


args = (torch.tensor([torch.nan, 1.0], requires_grad=True),)
