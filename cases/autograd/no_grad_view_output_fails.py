"""Returning a view taken under no_grad next to a loss makes backward tracing fail."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#173926"
# tags = ["autograd"]
# modes = ["eager", "compile.aot_eager"]
# known = [
#   { mode = "compile.aot_eager", torch = ">=2.13", check = "autograd", match = "output[1], call 1: eager is a leaf that requires grad, compiled requires grad and is not a leaf" },
#   { mode = "compile.aot_eager", torch = ">=2.1,<2.13", check = "raises", match = "call 1: eager returned, compiled raised BackendCompilerFailed: RuntimeError: element 1 of tensors does not require grad and", says = ["does not have a grad_fn"] },
# ]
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
