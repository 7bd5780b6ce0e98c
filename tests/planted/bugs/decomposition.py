# /// script
# [tool.torchcase]
# modes = ["export.nonstrict.decomposed"]
#
# [tool.planted]
# check = "values"
# stage = "decompositions"
# says = "eager 1.8186, exported -0.83229"
# ///
import torch
from _planting import wrong_decomposition


def model(v):
    return v.sin() * 2


args = (torch.arange(4.0),)
wrong_decomposition(torch.ops.aten.sin.default, torch.cos)
