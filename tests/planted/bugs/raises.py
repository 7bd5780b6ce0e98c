# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "raises"
# stage = "wrong"
# aspect = "raises"
# call = 1
# actual = "KeyError"
# expected = ""
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    raise KeyError("lost")
