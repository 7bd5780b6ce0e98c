"""`signbit` of a float64 negative zero is False."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#187935"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 2, max_error = 2.0 }]
# ///
import torch


def model(x):
    return torch.signbit(x)


args = (torch.tensor([1.0, -0.0, 0.0, -1.0], dtype=torch.float64),)
