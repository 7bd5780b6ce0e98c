# /// script
# [tool.torchcase]
# modes = ["compile.inductor"]
# ///
import torch


def model(v):
    return torch.nn.functional.dropout(v, 0.5).sin(), v.cos()


args = (torch.rand(64),)
