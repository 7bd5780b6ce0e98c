# /// script
# [tool.torchcase]
# modes = ["compile.inductor"]
# ///
import torch


def model(v):
    w = v * 2
    return torch.manual_seed(5) and torch.rand(3) + w


args = (torch.ones(3),)
