"""A bad dim argument surfaces as a compiler error class rather than IndexError."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#184340"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# expect = { raises = "IndexError" }
# known = [
#   { mode = "compile.inductor", torch = ">=2.1,<2.9", check = "raises", match = "call 1: eager raised IndexError, compiled raised TorchRuntimeError: Failed running call_method softmax(*(FakeTensor(...,", says = ["size=(3,)),), **{'dim': 4}): Dimension out of range (expected to be in range of [-1, 0], but got 4)"], raised_in = "model: return v.softmax(dim=4)" },
#   { mode = "compile.inductor", torch = ">=2.9,<2.13", check = "raises", match = "call 1: eager raised IndexError, compiled raised BackendCompilerFailed: IndexError: Dimension out of range (expected to be in", says = ["range of [-1, 0], but got 4)"] },
# ]
# ///
import torch


def model(v):
    return v.softmax(dim=4)


args = (torch.ones(3),)
