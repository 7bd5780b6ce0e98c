# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "gradients"
# stage = "wrong"
# says = "and 2 more, call 1 and 1 more: "
# ///
import torch
import torch._dynamo
from _planting import wrong_backend

model = torch.nn.Sequential(*(torch.nn.Linear(2, 2, bias=False) for _ in range(7)))
calls = [(torch.ones(2),), (-torch.ones(2),)]


@wrong_backend
def tamper(out, inputs):
    return out * 2 - out.detach()
