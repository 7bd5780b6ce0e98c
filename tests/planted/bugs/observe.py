# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "observe"
# stage = "wrong"
# aspect = "structure"
# place = "observe.log"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)
log = []
observe = lambda: {"log": log}


@wrong_backend
def tamper(out, inputs):
    log.append(1)
    return out
