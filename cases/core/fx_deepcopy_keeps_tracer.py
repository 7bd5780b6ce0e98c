"""A deep copy of an fx graph keeps the class of its tracer."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#63353"
# tags = ["core"]
# modes = ["eager"]
# devices = ["cpu"]
# expect.output = "OwnTracer"
# ///
import copy

import torch


class OwnTracer(torch.fx.Tracer):
    pass


def model():
    graph = OwnTracer().trace(torch.nn.ReLU())
    return copy.deepcopy(graph)._tracer_cls.__name__
