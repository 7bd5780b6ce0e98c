"""The backend fails on the second graph, and the program has told Dynamo to hide such errors."""

import torch

torch._dynamo.config.suppress_errors = True


@torch._dynamo.register_backend
def wrong(gm, _):
    if "cumsum" in gm.code:
        raise RuntimeError("no lowering")
    return gm


def model(x):
    y = x.sin()
    torch._dynamo.graph_break()
    return y.cumsum(0)


args = (torch.randn(4),)
