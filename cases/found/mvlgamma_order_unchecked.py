"""mvlgamma takes the order 0, which eager refuses."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# expect = { raises = "RuntimeError" }
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "raises", match = "call 1: eager raised RuntimeError, compiled returned" }]
# ///
import torch


def model(x):
    return torch.mvlgamma(x, 0)


args = (torch.ones(1),)
