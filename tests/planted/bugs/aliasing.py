# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "aliasing"
# stage = "wrong"
# aspect = "aliasing"
# place = "output"
# call = 1
# related = ["args[0]"]
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 1


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    return inputs[0]
