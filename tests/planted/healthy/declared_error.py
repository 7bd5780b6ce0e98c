# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
# expect.raises = "LookupError"
# ///
import torch


def model(v):
    w = v * 2
    return w[7]


args = (torch.ones(3),)
