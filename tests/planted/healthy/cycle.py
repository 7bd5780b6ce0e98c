# /// script
# [tool.torchcase]
# modes = ["compile.aot_eager"]
# ///
import torch


def loop(w):
    items = [w]
    items.append(items)
    return items


def model(v):
    w = v * 2
    return loop(w)


args = (torch.ones(3),)
