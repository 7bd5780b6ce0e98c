"""`1.0 // 0.1` is 10, since the quotient is rounded before its floor is taken."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197895"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9", check = "values", match = "output, call 1:", max_elements = 6, max_error = 0.07 }]
# ///
import torch


def model(dividend, divisor):
    return dividend // divisor


args = (torch.tensor([1.0, 0.5, 6.0]), torch.tensor([0.1, 0.1, 0.2]))
