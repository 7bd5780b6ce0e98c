# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "shape"
# stage = "wrong"
# aspect = "shape"
# place = "output"
# call = 1
# actual = "shape [1, 100]"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    return out[None]
