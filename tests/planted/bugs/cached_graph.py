# /// script
# [tool.torchcase]
# modes = ["compile.inductor.cached"]
#
# [tool.planted]
# check = "values"
# stage = "cache"
# aspect = "values"
# place = "output"
# call = 1
# differing = 4
# total = 4
# ///
import torch
import torch._dynamo
from _planting import wrong_cache


def model(v):
    return v.sin() * 2


args = (torch.arange(4.0),)
wrong_cache()
