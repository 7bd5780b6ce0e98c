# /// script
# [tool.torchcase]
# modes = ["compile.inductor.cached"]
# ///
import torch


def model(v):
    return v.sin() * 2


args = (torch.arange(4.0, requires_grad=True),)
