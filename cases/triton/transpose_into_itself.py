"""One kernel reads a matrix transposed while it overwrites it."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198280"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.10", check = "values", match = "output, call 1:", max_elements = 1024, max_error = 2.0 }]
# ///
import torch


def model(grid):
    grid.copy_(grid.mT + 0.5)
    return grid


args = (torch.arange(48 * 48, dtype=torch.float32).view(48, 48),)
