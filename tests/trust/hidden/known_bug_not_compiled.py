"""The output is negated. Afterwards nothing is compiled, which is no fix."""

# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# ///
import os

import _wrong
import torch

_wrong.outputs(lambda o: -o)
DEBUG = os.path.exists("after")


def model(x):
    for _ in range(1):
        if DEBUG:
            print("debugging")
    return x.exp()


args = (torch.randn(4),)
