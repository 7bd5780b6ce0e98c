# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "dtype"
# stage = "wrong"
# aspect = "dtype"
# place = "output"
# call = 1
# expected = "float32"
# actual = "float64"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    return out.double()
