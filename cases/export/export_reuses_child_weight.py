"""Export fails when a child layer's weight is also used directly by the parent."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#127357"
# tags = ["export"]
# modes = ["eager", "export.strict"]
# known = [
#   { mode = "export.strict", torch = ">=2.1,<2.3", check = "names", match = "the state_dict lost down.weight" },
#   { mode = "export.strict", torch = ">=2.3,<2.6", check = "raises", match = "eager returned, exported raised IndexError in export: pop from empty list" },
# ]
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
