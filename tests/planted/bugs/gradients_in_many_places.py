# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "gradients"
# stage = "wrong"
# aspect = "values"
# place = "model.4.weight"
# of_gradient = true
# call = 1
# more_calls = 1
# more_places = 2
# ///
import torch
import torch._dynamo
from _planting import wrong_backend

model = torch.nn.Sequential(*(torch.nn.Linear(2, 2, bias=False) for _ in range(7)))
calls = [(torch.ones(2),), (-torch.ones(2),)]


@wrong_backend
def tamper(out, inputs):
    return out * 2 - out.detach()
