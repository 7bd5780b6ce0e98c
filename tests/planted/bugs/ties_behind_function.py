# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
#
# [tool.planted]
# check = "ties"
# stage = "export"
# aspect = "split"
# related = ["net.a.weight", "net.b.weight"]
# ///
import torch
from _planting import wrong_export


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
        self.b.weight = self.a.weight
        self.a.bias.requires_grad_(False)
        self.register_buffer("seen", torch.zeros(1))
        self.table = torch.ones(2)
        self.steps = 0

    def forward(self, v):
        self.seen.add_(1)
        return self.b(self.a(v)) + self.table


model = Net()
args = (torch.ones(2),)
net = model


def model(v):
    return net(v)


@wrong_export
def tamper(module):
    module.net.b.weight = torch.nn.Parameter(module.net.a.weight.detach().clone())
