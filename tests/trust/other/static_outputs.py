"""Outputs in a static buffer, as CUDA graphs return them."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.static"]
# ///
import torch


@torch._dynamo.register_backend
def static(graph, inputs):
    pool = torch.empty(3)
    return lambda *a: [pool.copy_(graph(*a)[0]).detach()]


def model(v):
    return v + 1


calls = [(torch.ones(3) * n,) for n in range(3)]
