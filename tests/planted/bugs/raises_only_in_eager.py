# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
# expect.raises = "IndexError"
#
# [tool.planted]
# check = "raises"
# stage = "dynamo"
# says = "eager raised IndexError, compiled returned"
# ///
import torch
from _planting import PLANTED


def model(v):
    if PLANTED and torch.compiler.is_compiling():
        return v + 1
    return v[torch.tensor([9])]


args = (torch.ones(2),)
