# /// script
# [tool.torchcase]
# modes = ["eager"]
# expect.output = ["off", [1, 1]]
#
# [tool.planted]
# check = "expect"
# stage = ""
# aspect = "values"
# place = "output[0]"
# call = 1
# expected = "'off'"
# actual = "'on'"
# ///
import torch
from _planting import PLANTED


def model(v):
    return ["on" if PLANTED else "off", v]


args = (torch.ones(2),)
