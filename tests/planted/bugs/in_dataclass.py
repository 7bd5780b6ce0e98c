# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "values"
# stage = "wrong"
# aspect = "values"
# place = "output['k'][0].item"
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
    w = v * 2
    return {"k": [Box(w)]}


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    return out + 1
