# /// script
# [tool.torchcase]
# modes = ["export.strict"]
# ///
import torch

layer = torch.nn.Linear(3, 2)


def model(v):
    w = v * 2
    return layer(w)


args = (torch.ones(3),)
