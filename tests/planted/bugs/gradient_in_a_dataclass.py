# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "gradients"
# stage = "wrong"
# aspect = "values"
# place = "args[0]"
# of_gradient = true
# call = 1
# ///
import dataclasses

import torch
import torch._dynamo
from _planting import wrong_backend


@dataclasses.dataclass
class Box:
    item: object


def model(v):
    return {"k": [Box(v * 2)]}


args = (torch.arange(1.0, 5.0, requires_grad=True),)


@wrong_backend
def tamper(out, inputs):
    return out.detach() + (out - out.detach()).flip(0)
