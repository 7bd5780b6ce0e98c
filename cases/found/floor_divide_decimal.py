"""1.0 // 0.1 is 10, and not 9."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197895"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 2, max_error = 0.3 }]
# ///
import torch


def model(x, y):
    return x // y


args = (
    torch.tensor([1.0]),
    torch.tensor([0.1]),
)
