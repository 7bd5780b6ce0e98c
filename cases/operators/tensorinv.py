"""tensorinv inverts a tensor that is a square matrix once its leading dimensions are merged."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#62326"
# tags = ["operators"]
# # The inverse of [[a, b], [c, d]] is [[d, -b], [-c, a]] / (a * d - b * c).
# expect.output = [[[0.6, -0.7]], [[-0.2, 0.4]]]
# ///
import torch


def model(tensor):
    return torch.linalg.tensorinv(tensor, ind=2)


args = (torch.tensor([[[4.0, 7.0], [2.0, 6.0]]], requires_grad=True),)
