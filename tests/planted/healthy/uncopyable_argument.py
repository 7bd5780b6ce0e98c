# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
# ///
import torch


class Once(torch.Tensor):
    def __deepcopy__(self, memo):
        raise KeyError


def model(v):
    return torch.ones(v.shape)


args = (torch.ones(2).as_subclass(Once),)
