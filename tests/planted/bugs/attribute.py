# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "state"
# stage = "wrong"
# aspect = "values"
# place = "model.steps"
# call = 1
# expected = "0"
# actual = "7"
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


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


@wrong_backend
def tamper(out, inputs):
    model.steps = 7
    return out
