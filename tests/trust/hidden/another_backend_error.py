"""The backend refuses one operator. Afterwards it fails in a wholly different way."""

# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
# ///
import os

import torch


@torch._dynamo.register_backend
def wrong(gm, _):
    if os.path.exists("after"):
        raise RuntimeError(
            "buf3 is read after it was freed; the memory planner produced an invalid schedule for this graph"
        )
    raise RuntimeError(
        "op0 has no lowering on this device, and no fallback is registered for it in the operator table"
    )


def model(x):
    return x.sin()


args = (torch.ones(2),)
