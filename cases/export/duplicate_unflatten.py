"""Unflattening loses a weight that sibling modules share."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#125192"
# tags = ["export", "smoke"]
# modes = ["eager", "compile.inductor", "export.strict", "export.strict.unflatten", "export.nonstrict.unflatten"]
# ///
import torch


class Scale(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, v):
        return v * self.gain + 1


class Chain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        gain = torch.nn.Parameter(torch.tensor([2.0, 3.0]))
        self.steps = torch.nn.ModuleList(Scale(gain) for _ in range(3))

    def forward(self, v):
        for step in self.steps:
            v = step(v)
        return v


model = Chain()
args = (torch.ones(2),)
