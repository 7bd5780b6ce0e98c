# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "gradients"
# stage = "wrong"
# aspect = "values"
# place = "held[0]"
# of_gradient = true
# call = 1
# ///
import torch
import torch._dynamo
from _planting import wrong_backend

held = [torch.ones(3, requires_grad=True)]


def model(v):
    w = v * 2
    return w * held[0]


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    return out.detach() + (out - out.detach()) * 2
