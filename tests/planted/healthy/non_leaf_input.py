# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
# ///
import torch


def model(v):
    return v.sin()


args = (torch.ones(3, requires_grad=True).exp(),)
