# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "globals"
# stage = "wrong"
# aspect = "switch"
# place = "default dtype"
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
    torch.set_default_dtype(torch.float64)
    return out
