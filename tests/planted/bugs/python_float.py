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
# expected = "6.0"
# actual = "6.06"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    w = v * 2
    return w.sum().item()


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    return out * 1.01
