"""`remainder` gives far more than its divisor when the quotient is huge."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#194345"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9", check = "values", match = "output, call 1:", max_elements = 2, max_error = 2e+23 }]
# ///
import torch


def model(dividend, divisor):
    return torch.remainder(dividend, divisor)


args = (torch.tensor([1e10]), torch.tensor([1e-20]))
