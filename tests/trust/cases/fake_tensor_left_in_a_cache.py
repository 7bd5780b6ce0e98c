"""Export leaves a fake tensor in the program's cache, so the next eager call gets no numbers."""

# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
# ///
import functools

import torch


@functools.lru_cache
def window(size):
    return torch.hann_window(size)


class Taper(torch.nn.Module):
    def forward(self, x):
        return x * window(x.shape[-1])


model = Taper()
args = (torch.randn(8),)
