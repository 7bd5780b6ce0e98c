"""A program containing a complex Python constant cannot be saved."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#160749"
# tags = ["export"]
# modes = ["eager", "export.strict.saveload"]
# ///
import torch


class Rotate(torch.nn.Module):
    def forward(self, phase):
        return phase * 2j


model = Rotate()
args = (torch.ones(3),)
