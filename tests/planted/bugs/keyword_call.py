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


def model(x, scale=1):
    return x * scale


def calls():
    yield (torch.ones(2),)
    yield {"x": torch.ones(3), "scale": 2}


@wrong_backend
def tamper(out, inputs):
    return out + (len(out) == 3)
