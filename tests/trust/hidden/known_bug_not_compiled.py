"""The output is negated. With AFTER=1 nothing is compiled, which is no fix."""

# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# ///
import os

import _wrong
import torch

_wrong.outputs(lambda o: -o)
DEBUG = bool(os.environ.get("AFTER"))


def model(x):
    for _ in range(1):
        if DEBUG:
            print("debugging")
    return x.exp()


args = (torch.randn(4),)
