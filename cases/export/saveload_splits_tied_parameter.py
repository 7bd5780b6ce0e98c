"""Saving and loading a program splits one tied Parameter into three objects on one storage."""

# /// script
# [tool.torchcase]
# tags = ["export"]
# modes = ["eager", "export.nonstrict", "export.nonstrict.saveload"]
# known = [{ mode = "export.nonstrict.saveload", torch = ">=2.9", check = "ties", match = "low.weight, mid.weight, top.weight are one tensor in eager and separate tensors when exported" }]
# ///
import torch


class Tower(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.low, self.mid, self.top = (torch.nn.Linear(2, 2, bias=False) for _ in range(3))
        self.mid.weight = self.top.weight = self.low.weight

    def forward(self, v):
        return self.top(self.mid(self.low(v)))


model = Tower()
args = (torch.ones(2),)
