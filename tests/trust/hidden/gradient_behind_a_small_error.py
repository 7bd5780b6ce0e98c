"""The output is 0.1% off. Afterwards its gradient is also negated."""

# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# ///
import os

import _wrong
import torch

sign = -1 if os.path.exists("after") else 1
_wrong.outputs(lambda o: o.detach() * 1.001 + sign * (o - o.detach()))


def model(x):
    return x.exp()


args = (torch.randn(8, requires_grad=True),)
