"""The gradient of a window that hangs over the padding is divided by the whole kernel's size."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198119"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "gradients", match = "gradient of args[0], call 1:", max_elements = 2, max_error = 0.4 }]
# ///
import torch


def model(x):
    return torch.nn.functional.avg_pool1d(x, 6, stride=3, padding=2, ceil_mode=True)


args = (torch.ones(1, 1, 1, requires_grad=True),)
