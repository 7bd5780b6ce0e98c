# /// script
# [tool.torchcase]
# modes = ["compile.inductor.cached"]
#
# [tool.planted]
# check = "values"
# stage = "inductor"
# aspect = "values"
# place = "output"
# call = 1
# ///
import torch
import torch._dynamo
from _planting import wrong_before_caching


def model(v):
    return v.sin() * 2


args = (torch.arange(4.0),)
wrong_before_caching()
