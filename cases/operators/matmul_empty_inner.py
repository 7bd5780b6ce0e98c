"""A batched product over an empty inner dimension is all zeros."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#63359"
# tags = ["operators"]
# expect.output = [[[0, 0], [0, 0]], [[0, 0], [0, 0]], [[0, 0], [0, 0]]]
# ///
import torch


def model(batch, matrix):
    return batch @ matrix


args = (torch.ones(3, 2, 0, requires_grad=True), torch.ones(0, 2, requires_grad=True))
