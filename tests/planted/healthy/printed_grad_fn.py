# /// script
# [tool.torchcase]
# modes = ["compile.aot_eager"]
# ///
import torch


def model(v):
    print(v * 2, object())
    return v * 3


args = (torch.arange(1.0, 5.0, requires_grad=True),)
