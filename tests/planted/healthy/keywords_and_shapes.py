# /// script
# [tool.torchcase]
# modes = ["export.strict"]
# ///
import torch


def model(x, *, by):
    return x * by


kwargs = {"by": 2}
calls = [(torch.ones(3),), (torch.ones(5),)]
dynamic_shapes = {"x": {0: torch.export.Dim("n")}, "by": None}
