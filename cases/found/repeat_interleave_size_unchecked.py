"""An `output_size` that the repeats do not add up to is not refused."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# expect = { raises = "RuntimeError" }
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "raises", match = "call 1: eager raised RuntimeError, compiled returned" }]
# ///
import torch


def model(x, repeats):
    return torch.repeat_interleave(x, repeats, dim=0, output_size=6)


args = (
    torch.ones(1, 1),
    torch.tensor([1]),
)
