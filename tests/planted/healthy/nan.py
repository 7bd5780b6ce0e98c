# /// script
# [tool.torchcase]
# modes = ["compile.aot_eager"]
# ///
import torch


def model(v):
    w = v * 2
    return w * torch.tensor([1, 1, float("nan")]), float("nan"), w / 0


args = (torch.ones(3),)
