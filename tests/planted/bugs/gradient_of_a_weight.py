# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "gradients"
# stage = "wrong"
# aspect = "values"
# place = "model.weight"
# of_gradient = true
# call = 1
# ///
import torch
import torch._dynamo
from _planting import wrong_backend

model = torch.nn.Linear(2, 2, bias=False)
args = (torch.ones(2),)


def loss(output):
    return output.sum()


@wrong_backend
def tamper(out, inputs):
    return out * 2 - out.detach()
