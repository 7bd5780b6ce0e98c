# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "inputs"
# stage = "wrong"
# aspect = "structure"
# place = "args[1]"
# call = 1
# expected = "has length 0"
# actual = "has length 1"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v, log):
    return v * 2


args = (torch.ones(2), [])


@wrong_backend
def tamper(out, inputs):
    args[1].append(1)
    return out
