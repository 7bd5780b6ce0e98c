# /// script
# [tool.torchcase]
# modes = ["export.nonstrict.onnx"]
#
# [tool.planted]
# check = "values"
# stage = "onnx"
# aspect = "values"
# place = "output"
# call = 1
# expected = "1.8186"
# actual = "-0.83229"
# ///
import torch
from _planting import wrong_translation


def model(v):
    return v.sin() * 2


args = (torch.arange(4.0),)
wrong_translation(torch.ops.aten.sin.default, "Cos")
