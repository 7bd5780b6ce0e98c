"""Export fails when a child layer's weight is also used directly by the parent."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#127357"
# tags = ["export"]
# modes = ["eager", "export.strict"]
# ///
import torch


class Mirror(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.down = torch.nn.Linear(4, 2, bias=False)

    def forward(self, v):
        return self.down(v) @ self.down.weight


model = Mirror()
args = (torch.ones(1, 4),)
