# /// script
# [tool.torchcase]
# modes = ["compile.inductor.cached"]
#
# [tool.planted]
# check = "values"
# stage = "cache"
# says = "4 of 4 elements"
# ///
import torch
from _planting import wrong_cache


def model(v):
    return v.sin() * 2


args = (torch.arange(4.0),)
wrong_cache()
