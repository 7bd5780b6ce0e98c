# /// script
# [tool.torchcase]
# modes = ["compile.inductor"]
# ///
import torch


def model(v):
    return torch.nn.functional.dropout(v, 0.5).sin(), v.cos()


calls = ((torch.rand(64),) for _ in range(2))
