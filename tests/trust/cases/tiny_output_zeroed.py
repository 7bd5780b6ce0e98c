"""A float32-only program with tiny outputs, compiled to all zeros."""

import _wrong
import torch

_wrong.outputs(torch.zeros_like)


def model(grad):
    assert grad.dtype == torch.float32
    return 0.001 * grad * grad  # Adam's second moment


args = (torch.randn(64) * 0.01,)
