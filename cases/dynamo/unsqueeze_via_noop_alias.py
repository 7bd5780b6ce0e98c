"""Adding an axis in place to the result of a no-op contiguous() breaks guard construction."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198100"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# ///
import torch


def model(grid):
    grid.contiguous().unsqueeze_(-1)
    return grid


args = (torch.ones(2, 3),)
