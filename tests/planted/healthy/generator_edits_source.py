# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
# ///
import torch

model = torch.nn.LeakyReLU(0.1)


def calls():
    yield (-torch.ones(2),)
    model.negative_slope = 0.5
    yield (-torch.ones(2),)
