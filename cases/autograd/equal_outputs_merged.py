"""Two outputs computed by the same expression come back sharing one storage."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#88813"
# tags = ["autograd"]
# modes = ["eager", "compile.aot_eager"]
# ///
import torch


def model(v):
    return v.tanh() + 3, v.tanh() + 3


args = (torch.ones(5, requires_grad=True),)
