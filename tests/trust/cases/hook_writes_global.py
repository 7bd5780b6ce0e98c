"""A forward hook stores an activation in a global dict. Compiled, it is negated."""

import _wrong
import torch

_wrong.swap("detach", "neg")
seen = {}
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
model[0].register_forward_hook(lambda m, i, o: seen.update(fc=o.detach()))
args = (torch.randn(2, 4),)
