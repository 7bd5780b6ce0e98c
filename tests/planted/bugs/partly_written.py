# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "values"
# stage = "wrong"
# aspect = "values"
# place = "output"
# call = 1
# differing = 1
# total = 5000
# worst = [1]
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def fill(w):
    cache = torch.empty(5000)
    cache[:3] = w
    return cache


def model(v):
    w = v * 2
    return fill(w)


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    out[1] += 1
    return out
