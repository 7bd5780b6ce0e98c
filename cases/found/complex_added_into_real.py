"""Adding a complex tensor into a real one is not refused."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# expect = { raises = "RuntimeError" }
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "raises", match = "call 1: eager raised RuntimeError, compiled returned" }]
# ///
import torch


def model(x):
    y = torch.fft.fftn(x, dim=-3)
    x += y
    return y


args = (torch.ones(1, 1, 1),)
