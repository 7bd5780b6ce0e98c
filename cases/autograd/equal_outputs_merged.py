"""Two outputs computed by the same expression come back sharing one storage."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#88813"
# tags = ["autograd"]
# modes = ["eager", "compile.aot_eager"]
# known = [{ mode = "compile.aot_eager", torch = ">=2.1,<2.6", check = "aliasing", match = "output[0], call 1: compiled shares memory with output[1], eager does not" }]
# ///
import torch


def model(v):
    return v.tanh() + 3, v.tanh() + 3


args = (torch.ones(5, requires_grad=True),)
