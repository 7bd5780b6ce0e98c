"""The legacy tensor constructor given a torch.Size treats it as data rather than as a shape."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#196467"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# ///
import torch


def model(v):
    return torch.Tensor(v.shape).zero_()


args = (torch.ones(3, 5),)
