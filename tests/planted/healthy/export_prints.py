# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
# expect.stdout = "hi"
# ///
import torch


def model(v):
    w = v * 2
    return print("hi") or w


args = (torch.ones(3),)
