"""A strict export's module drops the keys of tied weights, so it cannot load the source's state_dict."""

# /// script
# [tool.torchcase]
# tags = ["export"]
# modes = ["eager", "export.strict"]
# known = [
#   { mode = "export.strict", torch = ">=2.1,<2.3", check = "names", match = "the state_dict lost low.weight, mid.weight" },
#   { mode = "export.strict", torch = ">=2.6,<2.9", check = "names", match = "the state_dict lost low.weight, mid.weight" },
#   { mode = "export.strict", torch = ">=2.9", check = "names", match = "the state_dict lost mid.weight, top.weight" },
# ]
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
