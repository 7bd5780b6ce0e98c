# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "observe"
# stage = "wrong"
# aspect = "structure"
# place = "observe.d"
# expected = "has the key order ['a'], ['b']"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)
d = dict(a=1, b=2)
observe = lambda: {"d": d}


@wrong_backend
def tamper(out, inputs):
    d["a"] = d.pop("a")
    return out
