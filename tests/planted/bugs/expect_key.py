# /// script
# [tool.torchcase]
# modes = ["eager"]
# expect.observe.total = 1
#
# [tool.planted]
# check = "expect"
# stage = ""
# says = "Did you mean 'observe.totl'"
# ///
import torch
from _planting import PLANTED

model = torch.neg
args = (torch.ones(2),)


def observe():
    return {"totl" if PLANTED else "total": 1}
