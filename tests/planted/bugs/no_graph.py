# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
# min_graphs = 1
#
# [tool.planted]
# check = "graphs"
# stage = "dynamo"
# says = "0 graphs"
# ///
import torch
from _planting import PLANTED


def model(v):
    return 1 if PLANTED else v + 1


args = (torch.ones(1),)
