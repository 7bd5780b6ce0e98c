"""Among several NaNs, max pooling picks another index than eager."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 2, max_error = 2.0 }]
# ///
import torch


def model(x):
    return torch.nn.functional.max_pool1d(x, 3, stride=2, padding=1, return_indices=True)[1]


args = (torch.full((1, 2), torch.nan),)
