"""The assert is about the compiler, so it fails in eager. The call after it is wrong."""

# /// script
# [tool.torchcase]
# script = true
# ///
import torch

graphs = []


def backend(gm, _):
    graphs.append(gm)
    return gm if len(graphs) == 1 else lambda *a: [-o for o in gm(*a)]


fast = torch.compile(torch.nn.Softplus(), backend=backend, dynamic=False)
fast(torch.randn(3))
assert len(graphs) == 1
fast(torch.randn(5))
