"""The remainder by infinity is NaN, and that of a huge number is 0."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198057"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 32, max_nonfinite = 16, max_error = 2.0 }]
# ///
import torch


def model(x, y):
    return torch.remainder(x, y)


args = (
    torch.tensor([1.0, -3.7e19]).repeat(8),
    torch.tensor([torch.inf, 2.2]).repeat(8),
)
