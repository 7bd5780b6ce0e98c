"""Call 1 raises when compiled. Afterwards, call 2 is also negated."""

# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# ///
import os

import torch


@torch._dynamo.register_backend
def wrong(gm, example):
    if example[0].dtype == torch.float16:
        raise RuntimeError("half precision is not supported by this backend on the CPU, use float32 instead")
    return (lambda *a: [-o for o in gm(*a)]) if os.path.exists("after") else gm


def model(x):
    return x.exp()


calls = [(torch.ones(2, dtype=torch.float16),), (torch.ones(2),)]
