"""The case that a fork server warms up on. It reaches the parts of the compiler that most programs need."""

import torch

model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4), torch.nn.GELU())
args = (torch.ones(2, 4),)
