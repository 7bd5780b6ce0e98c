# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "values"
# stage = "wrong"
# aspect = "nonfinite"
# place = "output"
# call = 1
# expected = "8.0"
# actual = "nan"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    out[3] = float("nan")
    return out
