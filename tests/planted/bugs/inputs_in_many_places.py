# /// script
# [tool.torchcase]
# modes = ["compile.wrong"]
#
# [tool.planted]
# check = "inputs"
# stage = "wrong"
# aspect = "values"
# place = "args[4]"
# call = 1
# more_calls = 1
# more_places = 2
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
