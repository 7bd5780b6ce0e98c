# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
#
# [tool.planted]
# check = "gradients"
# stage = "dynamo"
# aspect = "values"
# place = "args[0]"
# of_gradient = true
# call = 2
# ///
import torch
from _planting import PLANTED


def model(v):
    return 2 * v - v.detach() if PLANTED and torch.compiler.is_compiling() else v * 1


def loss(output):
    if len(output) == 1:
        return None
    return output.sum()


calls = [(torch.ones(size, requires_grad=True),) for size in (1, 2)]
