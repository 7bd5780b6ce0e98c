# /// script
# [tool.torchcase]
# modes = ["eager"]
# expect.observe.total = 1
#
# [tool.planted]
# check = "expect"
# stage = ""
# aspect = "structure"
# place = "observe.total"
# words = "Did you mean 'observe.totl'"
# ///
import torch
from _planting import PLANTED

model = torch.neg
args = (torch.ones(2),)


def observe():
    return {"totl" if PLANTED else "total": 1}
