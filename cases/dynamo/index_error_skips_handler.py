"""An IndexError from a tensor op escapes the function's own except clause."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198192"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# known = [
#   { mode = "compile.eager", torch = ">=2.9,<2.13", check = "raises", match = "call 1: eager returned, compiled raised TorchRuntimeError: Dynamo failed to run FX node with fake tensors: call_method", says = ["mean(*(FakeTensor(..., size=(2, 2)),), **{'dim': 3}): got IndexError('Dimension out of range (expected to be in range"], raised_in = "model: return v.mean(dim=3)" },
#   { mode = "compile.eager", torch = ">=2.13", check = "raises", match = "call 1: eager returned, compiled raised IndexError: Dimension out of range (expected to be in range of [-2, 1], but got 3)", raised_in = "model: return v.mean(dim=3)" },
#   { mode = "compile.eager", torch = ">=2.1,<2.9", check = "raises", match = "call 1: eager returned, compiled raised TorchRuntimeError: Failed running call_method mean(*(FakeTensor(..., size=(2, 2)),),", says = ["**{'dim': 3}): Dimension out of range (expected to be in range of [-2, 1], but got 3)"], raised_in = "model: return v.mean(dim=3)" },
# ]
# ///
import torch


def model(v):
    try:
        return v.mean(dim=3)
    except IndexError:
        return v.mean()


args = (torch.ones(2, 2),)
