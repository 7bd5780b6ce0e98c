# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "values"
# stage = "wrong"
# aspect = "values"
# place = "output[4]"
# call = 1
# more_calls = 1
# more_places = 2
# words = "and 2 more, call 1 and 1 more: "
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return (v * 2).unbind()


calls = [(torch.ones(7, 2),), (torch.zeros(7, 2),)]


@wrong_backend
def tamper(out, inputs):
    out._base.add_(1)
    return out
