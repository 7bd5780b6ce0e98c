"""The elements that a summed `slice_scatter` overwrites still get a gradient."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#183898"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.13", check = "gradients", match = "gradient of args[0], call 1:", max_elements = 6, max_error = 2.0 }]
# ///
import torch


def model(base, patch):
    return torch.slice_scatter(base, patch, dim=0, start=1, end=4).sum()


args = (torch.randn(6, requires_grad=True), torch.randn(3, requires_grad=True))
