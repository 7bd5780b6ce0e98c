# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# memory = "1.5GiB"
#
# [tool.planted]
# check = "memory"
# stage = "wrong"
# aspect = "memory"
# call = 1
# actual = "1,536"
# ///
import time

import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    return v * 2


args = (torch.arange(1.0, 101.0),)


@wrong_backend
def tamper(out, inputs):
    kept = torch.ones(2**29)
    time.sleep(len(kept))
    return out
