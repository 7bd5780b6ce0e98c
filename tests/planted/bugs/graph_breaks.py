# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
# max_graph_breaks = 0
#
# [tool.planted]
# check = "graphs"
# stage = "dynamo"
# aspect = "max_graph_breaks"
# expected = "0"
# actual = "1"
# words = "graph_breaks.py:"
# ///
import torch
from _planting import PLANTED


def model(v):
    w = v * 2
    if PLANTED:
        print("x")
    return w + 1


args = (torch.ones(3),)
