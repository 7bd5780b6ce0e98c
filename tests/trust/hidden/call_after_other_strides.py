"""Call 1 returns other strides. Afterwards, call 2 is also negated."""

# /// script
# [tool.torchcase]
# script = true
# ///
import os

import _wrong
import torch

_wrong.outputs(lambda o: (-o if os.path.exists("after") and len(o) == 5 else o).contiguous())
fast = torch.compile(lambda x: x.exp(), backend="wrong", dynamic=False)
y = fast(torch.randn(3, 2).t())
z = fast(torch.randn(5))
