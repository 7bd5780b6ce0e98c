"""If a window holds only -inf, its index points into the padding."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output[1], call 1:", max_elements = 2, max_error = 4.0 }]
# ///
import torch


def model(x):
    return torch.nn.functional.max_pool2d(x, (3, 2), padding=1, return_indices=True)


args = (torch.full((1, 1, 1, 1), -torch.inf),)
