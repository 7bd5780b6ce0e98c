# /// script
# [tool.torchcase]
# modes = ["compile.aot_eager"]
# ///
import torch


def model(v):
    w = v * 2
    return v[1:], w, w[:2], v


args = (torch.ones(3),)
