# /// script
# [tool.torchcase]
# modes = ["export.nonstrict.decomposed"]
#
# [tool.planted]
# check = "values"
# stage = "decompositions"
# says = "eager 0.28224, exported -1.98"
# ///
import torch
from _planting import wrong_decomposition


def model(v):
    return v.sin() * 2


args = (torch.arange(4.0),)
wrong_decomposition(torch.ops.aten.sin.default, torch.cos)
