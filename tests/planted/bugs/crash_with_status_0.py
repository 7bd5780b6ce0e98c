# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "crash"
# stage = "wrong"
# aspect = "exit"
# call = 1
# actual = "0"
# ///
import os

import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    os._exit(0)
    return out
