# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "state"
# stage = "wrong"
# aspect = "values"
# place = "model.totals[4]"
# call = 1
# more_calls = 1
# more_places = 2
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.totals = [torch.zeros(2) for _ in range(7)]

    def forward(self, v):
        return v * 2


model = Net()
calls = [(torch.ones(2),), (-torch.ones(2),)]


@wrong_backend
def tamper(out, inputs):
    for total in model.totals:
        total.add_(1)
    return out
