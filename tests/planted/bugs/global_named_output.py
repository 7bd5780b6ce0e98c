# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
#
# [tool.planted]
# check = "state"
# stage = "dynamo"
# aspect = "values"
# place = "output[0]"
# call = 1
# ///
import torch
from _planting import PLANTED

output = []


def model(v):
    output.append(v + (PLANTED and torch.compiler.is_compiling()))
    return v * 2


args = (torch.ones(2),)
