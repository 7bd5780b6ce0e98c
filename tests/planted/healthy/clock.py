# /// script
# [tool.torchcase]
# modes = ["compile.aot_eager"]
# ///
import time

import torch


def model(v):
    w = v * 2
    return w, time.time_ns()


args = (torch.ones(3),)
