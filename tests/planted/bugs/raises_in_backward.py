# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "raises"
# stage = "wrong"
# aspect = "raises"
# call = 1
# during = "backward"
# actual = "ZeroDivisionError"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 5.0, requires_grad=True),)


@wrong_backend
def tamper(out, inputs):
    out.register_hook(lambda grad: 1 / 0)
    return out
