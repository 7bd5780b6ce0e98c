"""The gradient through a summed `diagonal_scatter` is zero off the diagonal too."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#182765"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.13", check = "gradients", match = "gradient of args[0], call 1:", max_elements = 112, max_error = 2.0 }]
# ///
import torch


def model(matrix, diagonal):
    return torch.diagonal_scatter(matrix, diagonal).sum()


args = (torch.randn(8, 8, requires_grad=True), torch.randn(8, requires_grad=True))
