# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "inputs"
# stage = "wrong"
# aspect = "values"
# place = "args[0]"
# call = 1
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    inputs[0].add_(1)
    return out
