# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
# ///
import torch

p = torch.ones(3, requires_grad=True)


def model(v):
    w = v * 2
    return w * p


args = (torch.ones(3),)
