"""A second graph is compiled at step 150, and it is wrong."""

# /// script
# [tool.torchcase]
# script = true
# ///
import torch

graphs = []


def backend(gm, _):
    graphs.append(gm)
    return gm if len(graphs) == 1 else lambda *a: [-o for o in gm(*a)]


@torch.compile(backend=backend)
def activate(x, warmed_up):
    return x.exp() if warmed_up else x.sin()


for step in range(160):
    activate(torch.randn(4), step >= 150)
