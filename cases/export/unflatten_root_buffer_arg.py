"""Unflattening fails when a root buffer is handed to child layers as an argument."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#127643"
# tags = ["export"]
# modes = ["eager", "export.strict.unflatten"]
# known = [{ mode = "export.strict.unflatten", torch = ">=2.3,<2.4", check = "raises", match = "call 1: eager returned, exported raised RuntimeError: Expected positional argument for parameter arg1_1, but one was not passed" }]
# ///
import torch


class Scale(torch.nn.Module):
    def forward(self, v, table):
        return v * table


class Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.full((3,), 2.0))
        self.steps = torch.nn.ModuleList(Scale() for _ in range(3))

    def forward(self, v):
        for step in self.steps:
            v = step(v, self.table)
        return v


model = Stack()
args = (torch.ones(3),)
