# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
# min_graphs = 1
#
# [tool.planted]
# check = "graphs"
# stage = "dynamo"
# aspect = "min_graphs"
# expected = "1"
# actual = "0"
# ///
import torch
from _planting import PLANTED


def model(v):
    return 1 if PLANTED else v + 1


args = (torch.ones(1),)
