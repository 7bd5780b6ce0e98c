# /// script
# [tool.torchcase]
# modes = ["eager"]
# expect.raises = "IndexError"
#
# [tool.planted]
# check = "expect"
# stage = ""
# aspect = "raises"
# expected = "IndexError"
# actual = ""
# ///
import torch
from _planting import PLANTED


def model(v):
    return v[0 if PLANTED else 9]


args = (torch.ones(2),)
