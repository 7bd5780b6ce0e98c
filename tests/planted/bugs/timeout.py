# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# timeout = 4
#
# [tool.planted]
# check = "timeout"
# stage = "wrong"
# aspect = "timeout"
# call = 1
# actual = "4"
# ///
import time

import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    time.sleep(600)
    return out
