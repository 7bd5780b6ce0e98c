# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "values"
# stage = "wrong"
# aspect = "values"
# place = "output"
# call = 1
# more_calls = 2
# words = "call 1 and 2 more:"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


calls = [(torch.ones(2),)] * 3


@wrong_backend
def tamper(out, inputs):
    return out + 1
