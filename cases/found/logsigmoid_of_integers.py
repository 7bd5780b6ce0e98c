"""logsigmoid takes integers, which eager refuses."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198155"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# expect = { raises = "RuntimeError" }
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "raises", match = "call 1: eager raised NotImplementedError, compiled returned" }]
# ///
import torch


def model(x):
    return torch.nn.functional.logsigmoid(x)


args = (torch.tensor([1]),)
