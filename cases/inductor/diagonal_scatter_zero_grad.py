"""The gradient through a summed diagonal_scatter is zero everywhere, not just on the diagonal."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#182012"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# known = [{ mode = "compile.inductor", torch = ">=2.6,<2.13", check = "gradients", match = "gradient of args[0], call 1:", max_elements = 24, max_error = 2.0 }]
# ///
import torch


def model(matrix, diag):
    return matrix.diagonal_scatter(diag).sum()


args = (torch.randn(4, 4, requires_grad=True), torch.randn(4, requires_grad=True))
