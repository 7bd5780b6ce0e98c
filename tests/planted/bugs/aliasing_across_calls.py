# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "aliasing"
# stage = "wrong"
# aspect = "aliasing"
# place = "output"
# call = 2
# related = ["output of call 1"]
# ///
import torch
import torch._dynamo
from _planting import wrong_backend

kept = []


def model(v):
    return v * 2


calls = [(torch.ones(2),), (torch.ones(2),)]


@wrong_backend
def tamper(out, inputs):
    kept.append(out)
    return kept[0]
