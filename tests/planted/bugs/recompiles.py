# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
# max_graphs = 1
#
# [tool.planted]
# check = "graphs"
# stage = "dynamo"
# aspect = "max_graphs"
# expected = "1"
# actual = "2"
# words = "dtype mismatch"
# ///
import torch
from _planting import PLANTED


def model(v):
    return v * 2


calls = [(torch.ones(2),), (torch.ones(2, dtype=torch.float64 if PLANTED else torch.float32),)]
