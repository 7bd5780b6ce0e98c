# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
# max_graph_breaks = 0
# ///
import os

import torch

os.environ["TORCHDYNAMO_CAPTURE_SCALAR_OUTPUTS"] = "1"


def model(v):
    w = v * 2
    return w * w.sum().item()


args = (torch.ones(3),)
