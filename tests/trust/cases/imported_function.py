"""The program comes from the project's own module. Every weight gradient is doubled."""

import _wrong
import torch
from _lib import predict

_wrong.gradients(lambda g: g * 2)
model = predict
args = (torch.randn(2, 4),)
