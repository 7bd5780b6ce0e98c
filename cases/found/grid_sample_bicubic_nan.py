"""Bicubic sampling outside the image reads a NaN from inside it."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 2, max_nonfinite = 2, max_error = 0.0 }]
# ///
import torch


def model(x, grid):
    return torch.grid_sampler_2d(x, grid, 2, 0, False)


args = (
    torch.full((1, 1, 2, 2), torch.nan),
    torch.full((1, 1, 1, 2), 8.0),
)
