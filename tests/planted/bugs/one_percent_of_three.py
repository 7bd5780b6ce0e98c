# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "values"
# stage = "wrong"
# aspect = "values"
# place = "output"
# call = 1
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    w = v * 2
    return w * torch.tensor([1.1, 1.1e9, 1.3e9])


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    out[0] *= 1.01
    return out
