"""The legacy tensor constructor given a torch.Size treats it as data rather than as a shape."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#196467"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# known = [{ mode = "compile.eager", torch = ">=2.1,<2.16", check = "shape", match = "output, call 1: eager shape [3, 5], compiled shape [2]" }]
# ///
import torch


def model(v):
    return torch.Tensor(v.shape).zero_()


args = (torch.ones(3, 5),)
