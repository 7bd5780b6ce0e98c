"""A NaN score makes the loss NaN, where eager leaves it out."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 2, max_nonfinite = 2, max_error = 0.0 }]
# ///
import torch


def model(x, target):
    return torch.nn.functional.multi_margin_loss(x, target)


args = (
    torch.full((1, 5), torch.nan),
    torch.tensor([1]),
)
