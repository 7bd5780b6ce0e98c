"""One element is NaN. Afterwards another is also wrong by a million."""

# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# ///
import os

import _wrong
import torch

off = torch.zeros(8)
off[0] = float("nan")
off[5] = 1e6 if os.path.exists("after") else 0
_wrong.outputs(lambda o: o + off)


def model(x):
    return x.sin()


args = (torch.randn(8),)
