# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(v):
    w = v * 2
    return w[None]


args = (torch.ones(3),)


@wrong_backend
def tamper(out, inputs):
    return out.as_strided((1, 3), (99, 1))
