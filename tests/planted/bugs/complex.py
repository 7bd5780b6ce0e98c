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
# actual = "0-2j"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    w = v * 2
    return w * 1j


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    return out.conj()
