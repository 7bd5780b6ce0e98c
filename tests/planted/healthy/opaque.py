# /// script
# [tool.torchcase]
# modes = ["compile.aot_eager"]
# ///
import threading

import torch


def model(v):
    w = v * 2
    return w, threading.Lock()


args = (torch.ones(3),)
