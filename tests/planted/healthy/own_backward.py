# /// script
# [tool.torchcase]
# modes = ["compile.aot_eager"]
# ///
import torch


def model(v):
    loss = v.exp().sum()
    loss.backward()
    return loss


args = (torch.arange(1.0, 5.0, requires_grad=True),)
