# /// script
# [tool.torchcase]
# modes = ["compile.inductor.cached"]
#
# [tool.planted]
# check = "values"
# stage = "inductor"
# ///
import torch
from _planting import wrong_before_caching


def model(v):
    return v.sin() * 2


args = (torch.arange(4.0),)
wrong_before_caching()
