# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "values"
# stage = "wrong"
# aspect = "values"
# place = "output"
# call = 2
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


calls = [(torch.ones(2),), (torch.zeros(2),)]


@wrong_backend
def tamper(out, inputs):
    return out.clamp(min=1)
