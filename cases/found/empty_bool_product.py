"""A product of empty bool matrices does not compile."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "raises", match = "call 1: eager returned, compiled raised BackendCompilerFailed: RuntimeError: Only Tensors of floating point and complex dtype", says = ["can require gradients"] }]
# ///
import torch


def model(x, y):
    return torch.mm(x, y)


args = (
    torch.zeros(2, 0, dtype=torch.bool),
    torch.zeros(0, 1, dtype=torch.bool),
)
