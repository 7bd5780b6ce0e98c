# /// script
# [tool.torchcase]
# modes = ["eager"]
#
# [tool.planted]
# check = "raises"
# stage = ""
# aspect = "raises"
# call = 1
# actual = "IndexError"
# ///
import torch
from _planting import PLANTED


def model(v):
    return v[9 if PLANTED else 0]


args = (torch.ones(2),)
