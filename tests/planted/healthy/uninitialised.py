# /// script
# [tool.torchcase]
# modes = ["compile.inductor"]
# ///
import torch


def model(v):
    w = v * 2
    return torch.cat([w, torch.empty(5000)])


args = (torch.ones(3),)
