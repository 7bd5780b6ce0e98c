"""State for streaming inference."""

import torch
from torch import nn


class SlidingCache(nn.Module):
    """The latest frames, newest first."""

    def __init__(self, window, width):
        super().__init__()
        self.window = window
        self.width = width

    def allocate(self):
        return torch.zeros(self.window, self.width)

    def forward(self, frames, newest):
        older = frames[:-1].clone()  # At fault: overlapping_shift
        frames[1:] = older  # At fault: overlapping_shift
        return torch.cat([newest, frames[1:]])
