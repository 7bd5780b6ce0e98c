"""Returning a view taken under no_grad next to a loss makes backward tracing fail."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#173926"
# tags = ["autograd"]
# modes = ["eager", "compile.aot_eager"]
# ///
import torch


def model(w):
    h = w.exp()
    with torch.no_grad():
        peek = h.view(2, 2)
    return h.sum(), peek


args = (torch.ones(4, requires_grad=True),)


def loss(output):
    return output[0]
