"""meshgrid repeats each input along the other axis, in both index orders."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#62720"
# tags = ["operators"]
# expect.output.ij = [[[1, 1, 1], [2, 2, 2]], [[3, 4, 5], [3, 4, 5]]]
# expect.output.xy = [[[1, 2], [1, 2], [1, 2]], [[3, 3], [4, 4], [5, 5]]]
# ///
import torch


def model(x, y):
    return {"ij": torch.meshgrid(x, y, indexing="ij"), "xy": torch.meshgrid(x, y, indexing="xy")}


args = (torch.tensor([1.0, 2.0], requires_grad=True), torch.tensor([3.0, 4.0, 5.0], requires_grad=True))
