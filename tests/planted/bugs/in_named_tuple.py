# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "values"
# stage = "wrong"
# aspect = "values"
# place = "output.t"
# call = 1
# ///
import collections

import torch
import torch._dynamo
from _planting import wrong_backend

Pair = collections.namedtuple("Pair", "n t")


def model(v):
    w = v * 2
    return Pair(1, w)


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    return out + 1
