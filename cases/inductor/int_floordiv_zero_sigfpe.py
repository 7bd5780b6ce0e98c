"""Integer floor division by zero kills the process where eager raises an exception."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#143649"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# expect = { raises = "RuntimeError" }
# known = [{ mode = "compile.inductor", torch = ">=2.1,<2.13", check = "crash", match = "call 1: the process died", raised_in = "model: def model(total, count):" }]
# ///
import torch


def model(total, count):
    return total // count


args = (torch.tensor([9, 12, 7]), torch.tensor([3, 0, 1]))
