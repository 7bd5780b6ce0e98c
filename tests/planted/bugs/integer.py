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
# actual = "6000000001"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v.long() * 10**9


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    out[5] += 1
    return out
