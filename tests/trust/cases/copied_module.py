"""A copy of a compiled module, as kept for a moving average, is wrong in evaluation."""

# /// script
# [tool.torchcase]
# script = true
# ///
import copy

import torch

graphs = []


def backend(gm, _):
    graphs.append(gm)
    return gm if len(graphs) == 1 else lambda *a: [-o for o in gm(*a)]


class Net(torch.nn.Module):
    def forward(self, x):
        return x.sin() if self.training else x.exp()


fast = torch.compile(Net(), backend=backend)
fast(torch.randn(4))
print(copy.deepcopy(fast).eval()(torch.randn(4)).shape)
