"""Binary cross entropy accepts labels above one, which eager refuses."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#193757"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# expect = { raises = "RuntimeError" }
# known = [{ mode = "compile.inductor", torch = ">=2.1,<2.16", check = "raises", match = "call 1: eager raised RuntimeError, compiled returned" }]
# ///
import torch


def model(prob, label):
    return torch.nn.functional.binary_cross_entropy(prob, label)


args = (torch.tensor([0.3, 0.8]), torch.tensor([0.0, 2.0]))
