# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "autograd"
# stage = "wrong"
# aspect = "autograd"
# place = "output"
# call = 1
# actual = "does not require grad"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 5.0, requires_grad=True),)


@wrong_backend
def tamper(out, inputs):
    return out.detach()
