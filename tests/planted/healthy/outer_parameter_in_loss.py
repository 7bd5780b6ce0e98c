# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
# ///
import torch

p = torch.ones(3, requires_grad=True)
loss = torch.sum


def model(v):
    w = v * 2
    return w * p


args = (torch.ones(3),)
