# /// script
# [tool.torchcase]
# modes = ["export.nonstrict.decomposed"]
#
# [tool.planted]
# check = "values"
# stage = "decompositions"
# aspect = "values"
# place = "output"
# call = 1
# expected = "1.8186"
# actual = "-0.83229"
# words = "eager 1.8186, exported -0.83229"
# ///
import torch
from _planting import wrong_decomposition


def model(v):
    return v.sin() * 2


args = (torch.arange(4.0),)
wrong_decomposition(torch.ops.aten.sin.default, torch.cos)
