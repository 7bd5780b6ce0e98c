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
# words = "print(\"x\")"
# ///
import torch
from _planting import PLANTED


def model(v):
    for _ in range(2):
        v = v + 1
        if PLANTED:
            print("x")
    return v


args = (torch.ones(1),)
