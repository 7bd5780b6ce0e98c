# /// script
# [tool.torchcase]
# modes = ["compile.inductor"]
# ///
import torch


def model(v):
    w = v * 2
    return w * (torch.rand(()) < 0.85)


args = (torch.ones(3),)
