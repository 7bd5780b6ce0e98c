"""An attribute of a dict subclass is wrong when compiled; its items are right."""

import _wrong
import torch

_wrong.swap("mean", "sum")


class Batch(dict):
    pass


def model(v):
    batch = Batch(image=v * 2)
    batch.brightness = v.mean()
    return batch


args = (torch.rand(4),)
