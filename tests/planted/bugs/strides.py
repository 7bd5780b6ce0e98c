# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "strides"
# stage = "wrong"
# aspect = "strides"
# place = "output"
# call = 1
# actual = "strides (1, 3)"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    w = v * 2
    return w.outer(w)


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    return out.t()
