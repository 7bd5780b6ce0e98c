# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


# In float32, the sum loses `v` altogether.
def model(v):
    return (v + 1e10) - 1e10 + 30


args = (torch.arange(20.0, 24.0),)


@wrong_backend
def tamper(out, inputs):
    return out + 1
