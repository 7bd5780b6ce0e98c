"""The exported program bounds the result's size by the input's, before that is broadcast."""

# /// script
# [tool.torchcase]
# modes = ["eager", "export.strict.decomposed"]
# devices = ["cpu"]
# known = [{ mode = "export.strict.decomposed", torch = ">=2.13", check = "raises", match = "call 1: eager returned, exported raised RuntimeError: Runtime assertion failed for expression", says = ["<= 4 on node '"] }]
# ///
import torch


def model(x, mask):
    return torch.masked_select(x, mask)


args = (
    torch.ones(2, 1, 2),
    torch.ones(2, 2, dtype=torch.bool),
)
