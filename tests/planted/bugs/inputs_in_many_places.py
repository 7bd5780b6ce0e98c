# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "inputs"
# stage = "wrong"
# says = "and 2 more, call 1 and 1 more: "
# ///
import torch
import torch._dynamo
from _planting import wrong_backend


def model(*parts):
    return torch.stack(parts)


calls = [tuple(torch.ones(2) for _ in range(7)) for _ in range(2)]


@wrong_backend
def tamper(out, inputs):
    for part in inputs:
        part.add_(1)
    return out
