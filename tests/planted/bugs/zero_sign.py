# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "values"
# stage = "wrong"
# aspect = "zero sign"
# place = "output"
# call = 1
# expected = "0.0"
# actual = "-0.0"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 0


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    return -out
