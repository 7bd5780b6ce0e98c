# /// script
# [tool.torchcase]
# modes = ["compile.inductor"]
#
# [tool.planted]
# check = "values"
# stage = "inductor"
# aspect = "values"
# place = "output[1]"
# call = 1
# ///
import torch
from _planting import wrong_lowering


def model(v):
    return torch.nn.functional.dropout(v, 0.5).sin(), v.cos()


args = (torch.rand(64),)
wrong_lowering(torch.ops.aten.cos.default)
