"""A bfloat16 softmax of values near 1000 on a non-last dimension does not overflow."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#63132"
# tags = ["operators"]
# # Gaps of 4, 0 and -8 down the columns: 1 / (1 + exp(gap)) and its complement.
# expect.output = [[0.017986, 0.5, 0.999665], [0.982014, 0.5, 0.000335]]
# ///
import torch


def model(scores):
    return scores.softmax(dim=0)


args = (torch.tensor([[1000.0, 1000.0, 1004.0], [1004.0, 1000.0, 996.0]], dtype=torch.bfloat16),)
