# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
# expect.raises = "IndexError"
#
# [tool.planted]
# check = "raises"
# stage = "dynamo"
# aspect = "raises"
# call = 1
# expected = "IndexError"
# actual = ""
# ///
import torch
from _planting import PLANTED


def model(v):
    if PLANTED and torch.compiler.is_compiling():
        return v + 1
    return v[torch.tensor([9])]


args = (torch.ones(2),)
