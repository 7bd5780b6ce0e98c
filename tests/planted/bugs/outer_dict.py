# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "state"
# stage = "wrong"
# aspect = "values"
# place = "held['k']"
# call = 1
# ///
import torch
import torch._dynamo
from _planting import wrong_backend

held = {"k": torch.ones(3)}


def model(v):
    w = v * 2
    return w + held["k"]


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    held["k"].add_(1)
    return out
